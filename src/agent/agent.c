#include "agent/agent.h"

#include <errno.h>
#include <sys/queue.h>

#include "agent/admission.h"
#include "agent/deadline.h"
#include "agent/disk_wait.h"
#include "agent/execution.h"
#include "agent/gpu_alloc.h"
#include "agent/tracker.h"
#include "base/clock.h"
#include "base/show.h"
#include "policy/stretch.h"
#include "store/cancellations.h"

enum { LOOK_AHEAD = 32, TICK_MS = 200, FIRST_POLL_MS = 10 };

/* An attempt that has started, until it is recorded and published. */
struct running {
    LIST_ENTRY(running) link;
    struct attempt_spec *attempt;
    struct reservation reservation;
    struct execution *execution;
    double paused_at_s;      /* since when it has waited for memory; 0: it does not */
    struct pool_event asked; /* for that memory */
};

enum stop_request { STOP_NOT_ASKED, STOP_ASKED, STOP_KILLED };

struct agent {
    const struct agent_setup *setup;
    struct session *session;
    const struct source_ops *source;
    void *context; /* the source's */
    struct pool *pool;
    struct executor executor;
    struct admission *admission;
    struct gpu_alloc *gpus;
    struct deadline *deadline;
    struct disk_wait *disk;
    struct monitor *monitor;
    struct cancellations *cancellations;

    struct attempt_spec *waiting[LOOK_AHEAD]; /* taken, in order, and not started yet */
    size_t waiting_count;
    bool drained; /* the source had no more, and nothing went back to it since */
    int poll_ms;  /* until a source that has nothing yet is asked again; it doubles */
    LIST_HEAD(, running) running;
    size_t running_count, paused_count; /* the second are among the first */
    int signals;
    enum stop_request stop_request;
    bool told_of_excess, told_of_caveat;
};

static void give_back(struct agent *agent, struct attempt_spec *attempt)
{
    agent->source->give_back(agent->context, attempt);
    agent->drained = false;
}

static void could_not_start(struct agent *agent, const struct error *err)
{
    bool lacks_processes = err->code == EAGAIN || err->code == EMFILE;
    if (err->code == ENOSPC || err->code == EDQUOT)
        disk_wait_begin(agent->disk, agent->setup->def->spec->dir);
    else if (!lacks_processes || !admission_note_shortage(agent->admission, err->what))
        session_fail(agent->session, err);
}

/* `blocked` is the attempt that it overtakes, or NULL. */
static bool start(struct agent *agent, struct attempt_spec *attempt,
                  const struct attempt_spec *blocked)
{
    AUTO(error_clear) struct error err = {0};
    struct running *running = xcalloc(1, sizeof *running);
    running->attempt = attempt;
    struct gpu_assignment gpus = gpu_alloc_assign(agent->gpus, attempt, blocked);
    running->execution = execution_start(&agent->executor, attempt, gpus,
                                         gpu_alloc_devices(agent->gpus), running, &err);
    if (!running->execution) {
        give_back(agent, attempt);
        could_not_start(agent, &err);
        free(running);
        return false;
    }
    running->reservation = admission_reserve(agent->admission, &attempt->request, blocked != NULL);
    LIST_INSERT_HEAD(&agent->running, running, link);
    agent->running_count++;
    if (agent->source->started)
        agent->source->started(agent->context, attempt);
    return true;
}

/* The waiting attempt at that position, taking one more from the source if need be; or NULL. */
static struct attempt_spec *peek(struct agent *agent, size_t position)
{
    if (position == agent->waiting_count && position < LOOK_AHEAD) {
        enum supply supply = agent->source->take(agent->context, &agent->waiting[position]);
        agent->waiting_count += supply == SUPPLY_READY;
        agent->drained = supply == SUPPLY_NONE;
        agent->poll_ms =
            supply == SUPPLY_LATER ? MIN(MAX(2 * agent->poll_ms, FIRST_POLL_MS), TICK_MS) : 0;
    }
    return position < agent->waiting_count ? agent->waiting[position] : NULL;
}

static struct attempt_spec *pop(struct agent *agent, size_t position)
{
    struct attempt_spec *attempt = agent->waiting[position];
    for (agent->waiting_count--; position < agent->waiting_count; position++)
        agent->waiting[position] = agent->waiting[position + 1];
    return attempt;
}

static void refuse_for_gpus(struct agent *agent, struct attempt_spec *attempt)
{
    gpu_alloc_refuse(agent->gpus, attempt);
    if (session_is_stopping(agent->session))
        give_back(agent, attempt);
    else
        agent->source->leave(agent->context, attempt);
}

/* Ends the waiting attempt at that position, if `snug cancel` has named it. */
static bool drop_if_cancelled(struct agent *agent, size_t position)
{
    if (!cancellations_stop(agent->cancellations, agent->waiting[position]))
        return false;
    struct attempt_spec *attempt = pop(agent, position);
    cancellations_record(agent->session, attempt);
    if (agent->source->started)
        agent->source->started(agent->context, attempt);
    agent->source->ended(agent->context, attempt, (struct end_report){0});
    return true;
}

/* False if nothing more can start for now. */
static bool start_or_leave(struct agent *agent, size_t position, const struct attempt_spec *blocked)
{
    session_tick(agent->session); /* an agent that was cut off may have been given up meanwhile */
    if (session_is_stopping(agent->session) ||
        !disk_wait_has_room(agent->disk, agent->running_count > 0) ||
        !pacing_allows(agent->executor.pacing))
        return false;
    struct attempt_spec *attempt = pop(agent, position);
    if (deadline_allows(agent->deadline, attempt))
        return start(agent, attempt, blocked);
    agent->source->leave(agent->context, attempt);
    return true;
}

/* Attempts start in order. One that does not fit may be overtaken only by those that do not delay
 * it, unless it waits for other programs to leave a GPU, which may take any time. */
static void start_what_fits(struct agent *agent)
{
    size_t position = 0, first_blocked = 0;
    struct attempt_spec *attempt;
    while (!session_is_stopping(agent->session) && !agent->paused_count &&
           admission_has_slot(agent->admission, agent->running_count) &&
           (attempt = peek(agent, position))) {
        if (drop_if_cancelled(agent, position))
            continue;
        const struct attempt_spec *blocked =
            position > first_blocked ? agent->waiting[first_blocked] : NULL;
        enum share_availability outlook = gpu_alloc_outlook(agent->gpus, attempt, blocked);
        if (outlook == SHARE_NEVER) {
            refuse_for_gpus(agent, pop(agent, position));
        } else if (outlook != SHARE_NOW || !admission_fits(agent->admission, &attempt->request,
                                                           blocked ? &blocked->request : NULL)) {
            first_blocked += outlook == SHARE_AFTER_OTHERS && position == first_blocked;
            position++;
        } else if (start_or_leave(agent, position, blocked)) {
            position = first_blocked = 0;
        } else {
            break;
        }
    }
    gpu_alloc_report(agent->gpus, first_blocked ? agent->waiting[0] : NULL);
}

static bool has_room_for(struct agent *agent, const struct attempt_spec *attempt)
{
    return !agent->paused_count && admission_has_slot(agent->admission, agent->running_count) &&
           admission_fits(agent->admission, &attempt->request, NULL) &&
           gpu_alloc_outlook(agent->gpus, attempt, NULL) == SHARE_NOW;
}

/* Lets the source take back the attempts that wait for running ones, which may take any time. */
static void offer_back_blocked(struct agent *agent)
{
    if (!agent->source->take_back || !agent->running_count)
        return;
    for (size_t position = agent->waiting_count; position--;)
        if (!has_room_for(agent, agent->waiting[position]) &&
            agent->source->take_back(agent->context, agent->waiting[position]))
            pop(agent, position);
}

/* Warns once of each kind of doubt about a success. */
static void warn_of_success(struct agent *agent, const struct attempt_spec *attempt,
                            const struct attempt *success)
{
    int64_t peak_bytes = success->usage.peak_mem_bytes;
    int64_t limit_bytes = MAX(success->request->mem_bytes, attempt->ceiling.mem_bytes);
    if (limit_bytes && peak_bytes > limit_bytes && !agent->told_of_excess &&
        agent->setup->def->spec->jobs != 0) {
        session_notice(agent->session,
                       "warning: '%s' peaked at %s, above its limit of %s, too briefly to be "
                       "stopped; its result is kept",
                       attempt->task->id, show_bytes(peak_bytes).text,
                       show_bytes(limit_bytes).text);
        agent->told_of_excess = true;
    }
    const char *caveat = success->notes ? success->notes->detail : NULL;
    if (caveat && !agent->told_of_caveat) {
        session_notice(agent->session, "warning: '%s' is ok, but %s", attempt->task->id, caveat);
        agent->told_of_caveat = true;
    }
}

/* Returns whether the attempt will run again once the disk has room. */
static bool hand_in(struct agent *agent, struct attempt_spec *attempt, struct end_report report)
{
    const struct history *history = ledger_find(agent->setup->ledger, attempt->task->id);
    if (!history || !history->last || history->last->n < attempt->n) { /* it never began */
        give_back(agent, attempt);
        return true;
    }
    bool succeeded = history->status == STATUS_OK;
    admission_note_end(agent->admission, history->last->usage.peak_mem_bytes, succeeded);
    deadline_learn(agent->deadline, history);
    if (succeeded)
        warn_of_success(agent, attempt, history->last);
    agent->drained = false;
    agent->poll_ms = 0;
    return agent->source->ended(agent->context, attempt, report);
}

static void end_pause(struct agent *agent, struct running *running)
{
    agent->paused_count -= running->paused_at_s > 0;
    running->paused_at_s = 0;
}

/* An execution has moved on. Once its end is recorded, it no longer counts against the host. */
static void on_progress(struct agent *agent, struct execution *execution)
{
    struct running *running = execution_owner(execution);
    end_pause(agent, running);
    if (execution_state(execution) >= EXECUTION_PUBLISHING)
        admission_release(agent->admission, &running->reservation);
    if (execution_state(execution) != EXECUTION_DONE)
        return;
    LIST_REMOVE(running, link);
    agent->running_count--;
    struct execution_report done = execution_report(execution);
    if (done.lacked_processes)
        admission_note_process_limit(agent->admission);
    if (hand_in(agent, running->attempt,
                (struct end_report){done.full_path != NULL, done.read_stdin}) &&
        done.full_path)
        disk_wait_begin(agent->disk, done.full_path);
    execution_free(execution);
    free(running);
}

/* The next limits of an attempt that has reached one. False if it may not have more. */
static bool next_limits(struct agent *agent, struct attempt_spec *attempt,
                        const struct pool_event *event, int64_t free_bytes, struct request *limits)
{
    bool of_mem = event->resource == RESOURCE_MEM;
    struct stretch_case task = {.limits = attempt->request,
                                .resource = event->resource,
                                .in_use_bytes = event->in_use_bytes,
                                .elapsed_s = execution_elapsed_s(event->owner),
                                .idle_s = event->idle_s,
                                .room =
                                    of_mem ? MAX(free_bytes, 0) : deadline_left_s(agent->deadline)};
    int64_t used = MAX(request_get(&task.limits, task.resource), of_mem ? task.in_use_bytes : 0);
    if (agent->source->suggest)
        task.learned =
            agent->source->suggest(agent->context, attempt, task.resource, used, task.elapsed_s);
    struct recovery recovery = job_def_recovery(agent->setup->def);
    recovery.caps =
        &(struct caps){.mem_bytes = attempt->ceiling.mem_bytes, .time_s = attempt->ceiling.time_s};
    return stretch_decide(&recovery, &task, limits) &&
           (!agent->source->may_grow || agent->source->may_grow(agent->context, attempt, limits));
}

/* Whether another attempt will give memory back. When all are paused, the largest has to. */
static bool may_get_room(const struct agent *agent, const struct running *running,
                         int64_t in_use_bytes)
{
    for (struct running *at = LIST_FIRST(&agent->running); at; at = LIST_NEXT(at, link))
        if (at != running && at->reservation.held &&
            (!at->paused_at_s || at->asked.in_use_bytes > in_use_bytes))
            return true;
    return false;
}

/* A shared job has little memory to spare, so an attempt that finds none may wait for what the
 * others give back. Returns whether it waits, or goes on doing so. */
static bool pause_for_room(struct agent *agent, struct running *running,
                           const struct pool_event *event)
{
    const struct job_share *job = agent->setup->job;
    struct request held = running->attempt->request, wanted;
    if (!job || event->resource != RESOURCE_MEM)
        return false;
    admission_resize(agent->admission, &running->reservation, &held);
    if (!next_limits(agent, running->attempt, event, job->capacity.mem_bytes - held.mem_bytes,
                     &wanted))
        return false;
    double now_s = clock_now_s(), paused_s = now_s - (running->paused_at_s ?: now_s);
    struct pause_case task = {.limit_bytes = held.mem_bytes,
                              .in_use_bytes = event->in_use_bytes,
                              .wanted_bytes = wanted.mem_bytes,
                              .free_bytes = admission_free_bytes(agent->admission),
                              .reserve_bytes = agent->setup->def->reserve.mem_bytes,
                              .others_run = may_get_room(agent, running, event->in_use_bytes),
                              .paused_s = paused_s,
                              .worked_s = execution_elapsed_s(running->execution) - paused_s,
                              .spare_s = (double)(deadline_left_s(agent->deadline) - held.time_s)};
    if (!stretch_should_pause(&task))
        return false;
    held.mem_bytes = MAX(held.mem_bytes, event->in_use_bytes);
    admission_resize(agent->admission, &running->reservation, &held);
    if (!running->paused_at_s) {
        running->paused_at_s = now_s;
        running->asked = *event;
        agent->paused_count++;
        pool_pause(event->slot);
    }
    return true;
}

static void on_at_limit(struct agent *agent, const struct pool_event *event)
{
    struct running *running = execution_owner(event->owner);
    struct attempt_spec *attempt = running->attempt;
    struct request limits;
    if (pause_for_room(agent, running, event))
        return;
    if (event->resource == RESOURCE_MEM)
        end_pause(agent, running);
    if (!next_limits(agent, attempt, event, admission_free_bytes(agent->admission), &limits)) {
        execution_refuse(running->execution, event->resource);
        return;
    }
    AUTO(str_free)
    char *why = event->resource == RESOURCE_TIME
                    ? str_printf("still making progress after %s",
                                 show_seconds(execution_elapsed_s(running->execution)).text)
                    : str_printf("%s in use at a limit of %s", show_bytes(event->in_use_bytes).text,
                                 show_bytes(attempt->request.mem_bytes).text);
    attempt->request = limits;
    admission_resize(agent->admission, &running->reservation, &limits);
    execution_stretch(running->execution, why);
}

static void answer_paused(struct agent *agent)
{
    for (struct running *at = LIST_FIRST(&agent->running); at && agent->paused_count;
         at = LIST_NEXT(at, link)) {
        if (!at->paused_at_s)
            continue;
        at->asked.in_use_bytes = MAX(at->asked.in_use_bytes, pool_slot_mem_bytes(at->asked.slot));
        on_at_limit(agent, &at->asked);
    }
}

/* Those that wait are above their limits, so they go before any that is within its own. */
static bool refuse_one_paused(struct agent *agent)
{
    for (struct running *at = LIST_FIRST(&agent->running); at; at = LIST_NEXT(at, link)) {
        if (!at->paused_at_s)
            continue;
        end_pause(agent, at);
        execution_refuse(at->execution, RESOURCE_MEM);
        return true;
    }
    return false;
}

/* Stops the youngest attempt. One that fills the host by itself is out of memory: called
 * interrupted, it would only fill the host again. */
static void on_pressure(struct agent *agent, struct execution *youngest)
{
    if (!youngest || job_share_is_single(agent->setup->job) || refuse_one_paused(agent))
        return;
    bool fills_host = admission_note_pressure(agent->admission, pool_mem_bytes(agent->pool));
    execution_stop(youngest, fills_host ? STOP_MEMORY : STOP_PRESSURE, true);
}

static void on_signal(struct agent *agent, int signal)
{
    bool was_stopping = session_is_stopping(agent->session);
    agent->signals++;
    session_signal(agent->session, signal);
    if (!was_stopping && agent->running_count &&
        session_state(agent->session)->cause == STOPPED_CANCELLED)
        session_notice(agent->session, "stopping; Ctrl-C again stops at once");
}

static void wait_and_handle(struct agent *agent)
{
    struct devices *devices = gpu_alloc_devices(agent->gpus);
    int watch_ms = devices ? devices_watch(devices) : TICK_MS;
    struct execution *worked;
    struct pool_event event;
    int wait_ms = admission_wait_ms(agent->admission, agent->poll_ms ?: TICK_MS);
    pool_wait(agent->pool, MIN(watch_ms, pacing_wait_ms(agent->executor.pacing, wait_ms)), &event);
    switch (event.kind) {
    case POOL_TIMEOUT:
        break;
    case POOL_ENDED:
        if (event.short_of_processes)
            admission_note_process_limit(agent->admission);
        execution_process_ended(event.owner, &event);
        on_progress(agent, event.owner);
        break;
    case POOL_READABLE:
        if (!(worked = workq_take(agent->executor.threads)))
            break;
        execution_work_done(worked);
        on_progress(agent, worked);
        break;
    case POOL_AT_LIMIT:
        on_at_limit(agent, &event);
        break;
    case POOL_PRESSURE:
        on_pressure(agent, event.owner);
        break;
    case POOL_SIGNAL:
        on_signal(agent, event.signal);
        break;
    }
}

/* After a halt, running attempts may finish. Otherwise they are asked to end, and on a second
 * signal, or when another run has taken over, they are killed. */
static void wind_down(struct agent *agent)
{
    enum stop_cause cause = session_state(agent->session)->cause;
    while (agent->waiting_count)
        give_back(agent, agent->waiting[--agent->waiting_count]);
    enum stop_request request = STOP_ASKED;
    /* A scheduler signals a job twice, at the start and at the end of its grace time. */
    bool job_ends = agent->setup->job && cause == STOPPED_SIGNAL;
    if ((agent->signals > 1 && !job_ends) || cause == STOPPED_SUPERSEDED)
        request = STOP_KILLED;
    else if (cause == STOPPED_HALTED || cause == STOPPED_FINISHED)
        request = STOP_NOT_ASKED;
    if (request <= agent->stop_request)
        return;
    agent->stop_request = request;
    enum stop why = cause == STOPPED_CANCELLED ? STOP_CANCEL : STOP_SHUTDOWN;
    for (struct running *at = LIST_FIRST(&agent->running); at; at = LIST_NEXT(at, link))
        execution_stop(at->execution, job_ends ? STOP_JOB_ENDS : why, request == STOP_KILLED);
}

/* Follows what the user has asked for since: tasks to cancel, and another -j. */
static void follow_user(struct agent *agent)
{
    if (!agent->setup->job)
        admission_follow_jobs(agent->admission, agent->setup->def->spec);
    if (!cancellations_poll(agent->cancellations))
        return;
    for (size_t position = agent->waiting_count; position--;)
        drop_if_cancelled(agent, position);
    for (struct running *at = LIST_FIRST(&agent->running); at; at = LIST_NEXT(at, link))
        if (cancellations_stop(agent->cancellations, at->attempt))
            execution_stop(at->execution, STOP_CANCEL, false);
}

static void show_running(struct agent *agent)
{
    if (!monitor_is_due(agent->monitor))
        return;
    for (struct running *at = LIST_FIRST(&agent->running); at; at = LIST_NEXT(at, link))
        execution_show(at->execution, agent->monitor);
    monitor_flush(agent->monitor);
}

static void loop(struct agent *agent)
{
    for (;;) {
        follow_user(agent);
        answer_paused(agent);
        start_what_fits(agent);
        offer_back_blocked(agent);
        show_running(agent);
        session_tick(agent->session);
        if (agent->source->tick)
            agent->source->tick(agent->context, pool_mem_bytes(agent->pool),
                                disk_wait_reason(agent->disk)
                                    ?: gpu_alloc_wait_reason(agent->gpus));
        bool stopping = session_is_stopping(agent->session);
        if (stopping)
            wind_down(agent);
        if (!agent->running_count && (stopping || (agent->drained && !agent->waiting_count)))
            return;
        wait_and_handle(agent);
    }
}

void agent_run(const struct agent_setup *setup)
{
    AUTO(error_clear) struct error err = {0};
    const struct job_def *def = setup->def;
    struct pool *pool = pool_open(&err);
    if (!pool) {
        session_fail(setup->session, &err);
        return;
    }
    struct agent agent = {
        .setup = setup,
        .session = setup->session,
        .source = setup->source.ops,
        .context = setup->source.context,
        .pool = pool,
        .executor = {.def = def,
                     .ledger = setup->ledger,
                     .session = setup->session,
                     .launcher = launcher_make(pool, def->spec, setup->pass_stdin),
                     .tracker =
                         tracker_open(def, setup->ledger,
                                      journal_origin(session_journal(setup->session))->run_number),
                     .threads = workq_open(pool_headroom(pool).threads),
                     .alone_in_job = job_share_is_single(setup->job)}};
    pool_watch(pool, workq_fd(agent.executor.threads), NULL);
    struct headroom headroom = pool_headroom(pool);
    agent.admission =
        admission_open(def->spec, setup->job ? &setup->job->capacity : NULL, setup->session);
    admission_limit(agent.admission, headroom.slots, headroom.limit, setup->work);
    agent.gpus = gpu_alloc_open(setup);
    agent.deadline = deadline_open(setup);
    agent.disk = disk_wait_open(def->spec->dir, setup->session);
    const struct origin *origin = journal_origin(session_journal(setup->session));
    agent.monitor = monitor_open(setup->ledger, origin->writer);
    agent.cancellations = cancellations_open(setup->ledger, origin->run_number);
    agent.executor.pacing = pacing_open(def->spec, setup->ledger);
    loop(&agent);
    pacing_close(agent.executor.pacing);
    cancellations_close(agent.cancellations);
    monitor_close(agent.monitor);
    pool_close(pool);
    workq_close(agent.executor.threads);
    tracker_close(agent.executor.tracker);
    disk_wait_close(agent.disk);
    deadline_close(agent.deadline);
    gpu_alloc_close(agent.gpus);
    admission_close(agent.admission);
}
