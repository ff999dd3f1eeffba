#include "engine/local.h"

#include <errno.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/show.h"
#include "engine/allot.h"
#include "engine/deadline.h"
#include "policy/admit.h"

enum { LOOK_AHEAD = 32, TICK_MS = 200 };
#define PAUSE_S 1.0 /* after the host ran short of memory or processes */

struct live {
    LIST_ENTRY(live) link;
    struct due due;
    struct ticket ticket;
    struct flight *flight;
    bool holding;    /* its request still counts against the capacity */
    uint64_t passed; /* the turn of the blocked task that it went ahead of, or 0 */
};

struct local {
    struct session *session;
    struct agenda *agenda;
    struct runner *runner;
    struct deadline deadline;
    struct allot allot;
    struct load capacity, used, passed;
    int64_t full_width;         /* capacity.tasks, until memory runs short */
    int64_t largest_peak_bytes; /* of the attempts so far */
    double paused_until_s;
    struct due waiting[LOOK_AHEAD]; /* taken from the agenda, in order, and not started yet */
    size_t waiting_count;
    size_t first;  /* of those, the first that does not wait for other programs to leave a GPU */
    uint64_t turn; /* rises whenever that one starts */
    enum turn last_answer;
    LIST_HEAD(, live) live;
    int64_t live_count;
    int signals, stops_sent;
    bool told_of_excess, told_of_caveat, told_of_processes;
};

/* -j alone may exceed the cores, as for tasks that mostly wait. Cores that --cpus asks for are
 * really set aside. */
static struct load find_capacity(const struct session *session)
{
    const struct spec *spec = session->plan->def->spec;
    if (session->own_job)
        return (struct load){.tasks = 1, .cpus = INT32_MAX};
    struct capacity host = runner_capacity();
    struct load capacity = {host.cpus, host.cpus, host.mem_bytes};
    if (spec->jobs != JOBS_AUTO)
        capacity.tasks = MAX(spec->jobs, 1);
    if (spec->jobs != JOBS_AUTO && !spec->request[RESOURCE_CPUS].text)
        capacity.cpus = capacity.tasks;
    return capacity;
}

static void hold(struct local *local, struct live *live, int sign)
{
    load_add(&local->used, &live->due.request, sign);
    if (live->passed == local->turn)
        load_add(&local->passed, &live->due.request, sign);
    live->holding = sign > 0;
}

static void narrow(struct local *local, const char *shortage)
{
    int64_t width = MAX(local->used.tasks - 1, 1);
    if (width < local->capacity.tasks)
        session_notice(local->session, "%s, so at most %s task%s will run at once", shortage,
                       show_count(width).text, plural(width));
    local->capacity.tasks = MIN(local->capacity.tasks, width);
    local->paused_until_s = clock_now_s() + PAUSE_S;
}

/* One more at a time, and only with room for two of the largest task seen. */
static void widen(struct local *local)
{
    if (local->capacity.tasks < local->full_width && local->largest_peak_bytes > 0 &&
        runner_available_bytes() / (local->capacity.tasks + 2) > local->largest_peak_bytes)
        local->capacity.tasks++;
}

/* Several tasks usually reach the limit together, so this is said once. */
static void narrow_for_processes(struct local *local)
{
    if (!local->told_of_processes)
        session_notice(local->session, "the limit on processes ('ulimit -u' or pids.max) was "
                                       "reached, so fewer tasks will run at once");
    local->told_of_processes = true;
    local->capacity.tasks = MAX(MIN(local->capacity.tasks, local->used.tasks * 3 / 4), 1);
    local->full_width = local->capacity.tasks;
    local->paused_until_s = clock_now_s() + PAUSE_S;
}

static void keep_within_limits(struct local *local)
{
    const char *why;
    int64_t most = runner_most_at_once(local->runner, &why);
    if (most < MIN(local->capacity.tasks, (int64_t)local->session->progress.counts[STATUS_PENDING]))
        session_notice(local->session, "%s, so at most %s task%s will run at once", why,
                       show_count(most).text, plural(most));
    local->full_width = local->capacity.tasks = MIN(local->capacity.tasks, most);
}

static void could_not_start(struct local *local, struct due *due, const struct error *err)
{
    agenda_give_back(local->agenda, due);
    if (err->code == ENOSPC || err->code == EDQUOT) {
        agenda_wait_for_room(local->agenda, local->session->plan->def->spec->dir);
    } else if ((err->code == EAGAIN || err->code == EMFILE) && local->used.tasks) {
        local->full_width = local->used.tasks;
        narrow(local, err->what);
    } else {
        session_fail(local->session, err);
    }
}

static struct due take_waiting(struct local *local, size_t position)
{
    struct due due = local->waiting[position];
    memmove(&local->waiting[position], &local->waiting[position + 1],
            (--local->waiting_count - position) * sizeof(struct due));
    return due;
}

/* The blocked task that one at this position would pass, or NULL. */
static const struct due *ahead_of(const struct local *local, size_t position)
{
    return position > local->first ? &local->waiting[local->first] : NULL;
}

static bool start(struct local *local, size_t position)
{
    AUTO(error_clear) struct error err = {0};
    struct live *live = xcalloc(1, sizeof *live);
    const struct due *ahead = ahead_of(local, position);
    live->due = take_waiting(local, position);
    if (!ahead) {
        local->turn++;
        local->passed = (struct load){0};
    }
    if (allot_ticket(&local->allot, &live->due, ahead, &live->ticket, &err))
        live->flight = runner_start(local->runner, &live->ticket, live, &err);
    if (!live->flight) {
        could_not_start(local, &live->due, &err);
        ticket_free(&live->ticket);
        free(live);
        return false;
    }
    live->passed = ahead ? local->turn : 0;
    hold(local, live, 1);
    LIST_INSERT_HEAD(&local->live, live, link);
    local->live_count++;
    agenda_mark(local->agenda, &live->due, STATUS_RUNNING);
    return true;
}

/* Whether there is a waiting task at that position, taking one more from the agenda if need be. */
static bool look_at(struct local *local, size_t position)
{
    if (position == local->waiting_count && position < LOOK_AHEAD) {
        local->last_answer = agenda_next(local->agenda, &local->waiting[position]);
        local->waiting_count += local->last_answer == TURN_DUE;
    }
    return position < local->waiting_count;
}

static bool may_start(const struct local *local, size_t position)
{
    const struct request *request = &local->waiting[position].request;
    const struct due *ahead = ahead_of(local, position);
    return admit_fits(&local->capacity, &local->used, request) &&
           (!ahead || admit_passes(&local->capacity, &local->passed, &ahead->request, request));
}

/* Attempts that only wait to be published are bounded too, so that none lags far behind. */
static bool has_free_slot(const struct local *local)
{
    return local->used.tasks < local->capacity.tasks && local->used.cpus < local->capacity.cpus &&
           local->live_count < 2 * local->capacity.tasks &&
           (local->session->plan->def->spec->jobs != 0 || !local->live_count);
}

/* False if nothing more can start for now. */
static bool start_or_hold_back(struct local *local, size_t position)
{
    if (deadline_allows(&local->deadline, local->session, &local->waiting[position]))
        return start(local, position);
    struct due due = take_waiting(local, position);
    agenda_drop(local->agenda, &due);
    return true;
}

static void start_what_fits(struct local *local)
{
    if (local->paused_until_s > 0 && clock_now_s() < local->paused_until_s)
        return;
    size_t position = local->first = 0;
    while (!local->session->stopping && has_free_slot(local) && look_at(local, position)) {
        enum share_outlook outlook =
            allot_outlook(&local->allot, &local->waiting[position], ahead_of(local, position));
        if (outlook == SHARE_NEVER) {
            struct due due = take_waiting(local, position);
            allot_give_up(&local->allot, &due);
        } else if (outlook != SHARE_NOW || !may_start(local, position)) {
            local->first += outlook == SHARE_AFTER_OTHERS && position == local->first;
            position++;
        } else if (agenda_has_room(local->agenda) && start_or_hold_back(local, position)) {
            position = local->first = 0;
        } else {
            break;
        }
    }
    allot_report(&local->allot, local->first ? &local->waiting[0] : NULL);
}

static void learn_from(struct local *local, const struct live *live)
{
    const char *id = live->ticket.task->id;
    const struct history *history = ledger_find(local->session->plan->ledger, id);
    if (!history || !history->last || history->last->n != live->due.n)
        return;
    int64_t peak_bytes = history->last->usage.peak_mem_bytes;
    int64_t limit_bytes = MAX(history->last->request.mem_bytes, live->ticket.ceiling.mem_bytes);
    local->largest_peak_bytes = MAX(local->largest_peak_bytes, peak_bytes);
    deadline_learn(&local->deadline, history);
    if (history->status != STATUS_OK)
        return;
    widen(local);
    if (limit_bytes && peak_bytes > limit_bytes && !local->told_of_excess &&
        local->session->plan->def->spec->jobs != 0) {
        session_notice(local->session,
                       "warning: '%s' peaked at %s, above its limit of %s, too briefly to be "
                       "stopped; its result stands",
                       id, show_bytes(peak_bytes).text, show_bytes(limit_bytes).text);
        local->told_of_excess = true;
    }
    const char *caveat = history->last->notes ? history->last->notes->detail : NULL;
    if (caveat && !local->told_of_caveat) {
        session_notice(local->session, "warning: '%s' is ok, but %s", id, caveat);
        local->told_of_caveat = true;
    }
}

static void on_ended(struct local *local, struct live *live, const struct runner_event *event)
{
    if (live->holding)
        hold(local, live, -1);
    LIST_REMOVE(live, link);
    local->live_count--;
    learn_from(local, live);
    if (event->read_stdin)
        agenda_forbid_retries(local->agenda, "its standard input was read, and cannot be again");
    agenda_ended(local->agenda, &live->due, event->short_path);
    ticket_free(&live->ticket);
    free(live);
}

static void on_at_limit(struct local *local, struct live *live, const struct runner_event *event)
{
    hold(local, live, -1);
    int64_t free_bytes =
        local->capacity.mem_bytes - local->used.mem_bytes - live->due.request.mem_bytes;
    int64_t room =
        event->resource == RESOURCE_MEM ? MAX(free_bytes, 0) : deadline_left_s(&local->deadline);
    AUTO(str_free)
    char *why = agenda_stretch(local->agenda, &live->due, &live->ticket, event, room);
    hold(local, live, 1);
    if (why)
        runner_stretch(live->flight, why);
    else
        runner_refuse(live->flight, event->resource);
}

/* A task that fills the host by itself would only be interrupted again. */
static void on_pressure(struct local *local, struct live *youngest)
{
    if (local->session->own_job)
        return;
    int64_t in_use_bytes = runner_mem_bytes(local->runner);
    bool alone = local->used.tasks == 1 && in_use_bytes > local->capacity.mem_bytes / 2;
    local->largest_peak_bytes = MAX(local->largest_peak_bytes, in_use_bytes / local->used.tasks);
    narrow(local, "memory ran short");
    runner_stop(youngest->flight, alone ? STOP_MEMORY : STOP_PRESSURE, true);
}

static void handle(struct local *local, const struct runner_event *event)
{
    struct live *live = event->owner;
    bool of_program = false;
    const struct error *fault = runner_fault(local->runner, &of_program);
    if (fault && !local->session->fault.what) {
        session_fail(local->session, fault);
        local->session->refused = of_program && !local->session->progress.ended;
    }
    if (event->short_of_processes)
        narrow_for_processes(local);
    switch (event->news) {
    case RUNNER_QUIET:
        break;
    case RUNNER_RELEASED:
        if (live->holding)
            hold(local, live, -1);
        break;
    case RUNNER_ENDED:
        on_ended(local, live, event);
        break;
    case RUNNER_AT_LIMIT:
        on_at_limit(local, live, event);
        break;
    case RUNNER_PRESSURE:
        on_pressure(local, live);
        break;
    case RUNNER_SIGNAL:
        local->signals++;
        session_signal(local->session, event->signal);
        break;
    }
}

/* After a halt, tasks that are running may finish. Otherwise they are asked to end, and on a
 * second signal, or when another runner has taken over, they are killed. */
static void wind_down(struct local *local)
{
    const struct session *session = local->session;
    while (local->waiting_count)
        agenda_give_back(local->agenda, &local->waiting[--local->waiting_count]);
    bool gentle = session->cause == STOPPED_HALTED || session->cause == STOPPED_FINISHED;
    int stops = local->signals > 1 || session->cause == STOPPED_SUPERSEDED ? 2 : !gentle;
    if (stops <= local->stops_sent)
        return;
    local->stops_sent = stops;
    enum stop why = session->cause == STOPPED_CANCELLED ? STOP_CANCEL : STOP_SHUTDOWN;
    struct live *live;
    LIST_FOREACH(live, &local->live, link)
    {
        runner_stop(live->flight, why, stops > 1);
    }
}

static bool is_done(const struct local *local)
{
    if (local->live_count)
        return false;
    return local->session->stopping || (!local->waiting_count && local->last_answer == TURN_NONE &&
                                        !agenda_left(local->agenda));
}

static void loop(struct local *local)
{
    struct session *session = local->session;
    for (;;) {
        start_what_fits(local);
        session->progress.mem_in_use_bytes = runner_mem_bytes(local->runner);
        session_tick(session);
        if (session->stopping)
            wind_down(local);
        if (is_done(local))
            return;
        struct runner_event event;
        runner_wait(local->runner, TICK_MS, &event);
        handle(local, &event);
    }
}

void local_run(struct session *session)
{
    const struct plan *plan = session->plan;
    if (!agenda_left(session->agenda))
        return;
    AUTO(error_clear) struct error err = {0};
    struct runner_setup setup = {.spec = plan->def->spec,
                                 .tasks = &plan->def->tasks,
                                 .recipe = plan->def->recipe,
                                 .diagnoser = plan->def->diagnoser,
                                 .ledger = plan->ledger,
                                 .journal = session->journal,
                                 .pass_stdin = session->pass_stdin,
                                 .alone_in_job = session->own_job};
    struct local local = {.session = session,
                          .agenda = session->agenda,
                          .runner = runner_open(&setup, &err),
                          .capacity = find_capacity(session),
                          .turn = 1};
    if (!local.runner) {
        session_fail(session, &err);
        return;
    }
    local.allot = (struct allot){.session = session, .runner = local.runner};
    keep_within_limits(&local);
    deadline_open(&local.deadline, session);
    loop(&local);
    deadline_close(&local.deadline, session);
    runner_close(local.runner);
}
