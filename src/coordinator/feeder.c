#include "coordinator/feeder.h"

#include <math.h>

#include "coordinator/backlog.h"
#include "store/chunks.h"

enum {
    LOOK_AHEAD = 512,
    MISFIT_MISSES = 4, /* what a task counts of that, if it only lacks room now */
    SAMPLE = 16,
    MAX_AHEAD = 10000,
    START_UP_S = 30,
};

/* A job is given this much work ahead; near the run's end less, but at least the second. */
static const double AHEAD_S = 2, MIN_AHEAD_S = 0.25;
/* It comes in chunks of so much work, which are for at least this share of its slots. */
static const double CHUNK_S = 0.5, CHUNK_SLOTS = 0.25;

/* One pass over the jobs. */
struct feeding {
    const struct coordinator *run;
    struct dispatch *dispatch;
    struct backlog *backlog;
    size_t first; /* in the backlog: those before it are taken */
    double now_s, each_s;
    size_t left, slots; /* tasks without a job, and the slots of the jobs that are fed */
    bool has_withdrawn;
    const struct job_view *queued; /* the youngest job that might be withdrawn */
};

static bool is_being_fed(const struct job_view *job)
{
    return job->is_fed && job->job->begun && job_is_open(job->job);
}

static const struct submit *submit_of(const struct job_view *job)
{
    return &job->job->submission->submit;
}

bool feeder_is_held_up(const struct dispatch *dispatch, const struct job_view *job)
{
    double now_s = fleet_times(dispatch_fleet(dispatch))->now_s;
    double each_s = run_times_ended_s(dispatch_run_times(dispatch));
    return job->job->begun && (each_s >= 0 || job->has_returned) && job->load.tasks > 0 &&
           now_s - job->moved_s > fmax(CHUNK_STALE_S, 2 * each_s);
}

/* How many tasks the job should have beyond those that it runs. */
static size_t tasks_ahead(const struct feeding *self, const struct job_view *job)
{
    double slots = submit_of(job)->slots;
    if (self->each_s < 0 || feeder_is_held_up(self->dispatch, job))
        return 0;
    double fair = (double)self->left * slots / (double)self->slots / 2;
    double ahead = fmin(round(slots * AHEAD_S / self->each_s), floor(fair));
    return (size_t)fmin(fmax(ahead, floor(slots * MIN_AHEAD_S / self->each_s)), MAX_AHEAD);
}

/* The next attempt from *position on that the job could run, or NULL. *misses counts the others. */
static struct attempt_spec *find_next(struct feeding *self, const struct job_view *job,
                                      size_t *position, size_t *misses)
{
    for (; *misses < LOOK_AHEAD && backlog_reach(self->backlog, *position); ++*position) {
        struct attempt_spec *attempt = backlog_peek(self->backlog, *position);
        self->first += !attempt && *position == self->first;
        if (attempt && backlog_suits(self->backlog, job, &attempt->request) &&
            !backlog_is_solitary(self->backlog, attempt))
            return attempt;
        *misses += attempt != NULL;
    }
    return NULL;
}

/* The memory that the job would be given for these tasks, over what it has. */
static double needed_share(const struct feeding *self, const struct job_view *job,
                           const struct demand *demand)
{
    const struct job_def *def = self->run->plan->def;
    const struct tier *tier = site_find_tier(def->site, submit_of(job)->tier);
    struct provision_rules rules = {def->spec, tier, .reserve = def->reserve};
    return tier ? provision_needed_share(submit_of(job), demand, &rules) : 1;
}

/* What comes next in the backlog, as one job sees it. */
struct outlook {
    bool has_tasks;       /* that it could run */
    bool is_for_others;   /* there are tasks, and it could run none */
    struct demand demand; /* of the next that it could run */
    double share;         /* needed_share for those, or 1 */
};

/* Retries come first in the queue, and count only if nothing follows them. */
static struct outlook look_ahead(struct feeding *self, const struct job_view *job)
{
    const struct attempt_spec *first_tries[SAMPLE], *retries[SAMPLE], *attempt;
    size_t count = 0, retry_count = 0, misses = 0;
    for (size_t at = self->first; count < SAMPLE && (attempt = find_next(self, job, &at, &misses));
         at++) {
        if (!backlog_is_retry(self->backlog, attempt))
            first_tries[count++] = attempt;
        else if (retry_count < SAMPLE)
            retries[retry_count++] = attempt;
        else
            break;
    }
    const struct attempt_spec *const *next = count ? first_tries : retries;
    count = count ?: retry_count;
    if (!count)
        return (struct outlook){.is_for_others = misses > 0, .share = 1};
    struct demand demand = backlog_demand(self->backlog, next, count);
    return (struct outlook){
        .has_tasks = true, .demand = demand, .share = needed_share(self, job, &demand)};
}

static bool is_worth_replacing(const struct feeding *self, const struct job_view *job,
                               const struct outlook *next)
{
    return provision_should_replace(
        &(struct replacement){.share = next->share,
                              .age_s = self->now_s - job->begun_s,
                              .left_s = (double)self->left * self->each_s / (double)self->slots,
                              .each_s = self->each_s,
                              .queued_s = run_times_wait_s(dispatch_run_times(self->dispatch)),
                              .could_refill = self->left > submit_of(job)->slots,
                              .tasks_grow = demand_starts_low(&next->demand)});
}

/* How many of the tasks the memory holds. Those that start low can wait for a little of theirs. */
static int64_t tasks_at_once(const struct load *capacity, const struct demand *demand)
{
    double tasks = (double)capacity->mem_bytes / (double)MAX(demand->mean_bytes, 1);
    return (int64_t)fmin(demand_starts_low(demand) ? fmax(round(tasks), 1) : tasks,
                         (double)capacity->tasks);
}

/* Offers the first tasks that fit beside those that the job has, and returns how many. An agent
 * starts whatever their first requests let it, so the room that they will grow into is kept here.
 * Such low requests would always fit before a retry's, so a retry is offered in its turn. */
static size_t fill_slots(struct feeding *self, const struct job_view *job,
                         const struct demand *demand)
{
    struct load capacity = provision_capacity(submit_of(job), self->run->plan->def->reserve);
    struct load load = job->load;
    bool start_low = demand_starts_low(demand);
    if (start_low)
        capacity.tasks = tasks_at_once(&capacity, demand);
    AUTO(ptr_free) struct attempt_spec **chunk = NULL;
    size_t count = 0, misses = 0;
    struct attempt_spec *attempt;
    for (size_t at = self->first; load.tasks < capacity.tasks && load.cpus < capacity.cpus &&
                                  (attempt = find_next(self, job, &at, &misses));
         at++) {
        bool is_due = start_low && load.mem_bytes <= capacity.mem_bytes &&
                      backlog_is_retry(self->backlog, attempt);
        if (!is_due && !admit_fits(&capacity, &load, &attempt->request)) {
            misses += MISFIT_MISSES;
            continue;
        }
        load_add(&load, &attempt->request, 1);
        *ARRAY_PUSH(chunk, count) = backlog_take(self->backlog, at);
    }
    if (count)
        dispatch_offer(self->dispatch, job, chunk, count);
    return count;
}

/* Offers `wanted` tasks for later, and returns how many there were. What an agent has claimed it
 * will run, even as the only task of a job that should end, so they go in small chunks. */
static size_t stock_up(struct feeding *self, const struct job_view *job, size_t wanted)
{
    double slots = submit_of(job)->slots;
    size_t each = (size_t)ceil(slots * fmax(CHUNK_S / self->each_s, CHUNK_SLOTS));
    AUTO(ptr_free) struct attempt_spec **attempts = NULL;
    size_t count = 0, misses = 0;
    for (size_t at = self->first; count < wanted && find_next(self, job, &at, &misses); at++)
        *ARRAY_PUSH(attempts, count) = backlog_take(self->backlog, at);
    for (size_t at = 0; at < count; at += each)
        dispatch_offer(self->dispatch, job, attempts + at, MIN(each, count - at));
    return count;
}

/* Returns how many attempts it offered. A job that lacks the memory for all its slots gets none
 * ahead, since the next must be chosen to fit what is free. */
static size_t top_up(struct feeding *self, const struct job_view *job, const struct demand *demand,
                     size_t ahead)
{
    struct load capacity = provision_capacity(submit_of(job), self->run->plan->def->reserve);
    size_t wanted = ahead - MIN(ahead, job->unstarted), count = fill_slots(self, job, demand);
    if (wanted && tasks_at_once(&capacity, demand) == capacity.tasks)
        count += stock_up(self, job, wanted);
    return count;
}

/* Whether `other` is an agent of the same scheduler job, which should begin any moment. */
static bool is_starting(const struct feeding *self, const struct job_view *job,
                        const struct job_view *other)
{
    return job_is_beside(other->job, job->job) && self->now_s < job->begun_s + START_UP_S;
}

/* Until a task has ended, one that is left without a slot might wait for hours. */
static bool gets_to_all(const struct feeding *self, const struct job_view *job,
                        const struct job_view *other)
{
    return self->each_s >= 0 || !job->load.tasks ||
           job->load.tasks + other->load.tasks <= submit_of(job)->slots;
}

/* Withdraws the youngest queued job whose tasks this one could run. */
static void take_over_queued(struct feeding *self, const struct job_view *job)
{
    struct load capacity = provision_capacity(submit_of(job), self->run->plan->def->reserve);
    while (self->queued) {
        const struct job_view *other = self->queued;
        const struct attempt_spec *sample = dispatch_first_attempt(other);
        self->queued = dispatch_next(self->dispatch, other);
        if (!other->job->begun && sample && !is_starting(self, job, other) &&
            gets_to_all(self, job, other) && backlog_suits(self->backlog, job, &sample->request) &&
            admit_fits(&capacity, &job->load, &sample->request) &&
            !backlog_is_solitary(self->backlog, sample) &&
            dispatch_withdraw(self->dispatch, other, "a running job took over its tasks")) {
            self->has_withdrawn = true;
            return;
        }
    }
}

/* Withdraws the queued jobs of about the same size as one that is being replaced for its size.
 * Where sizes cannot be foreseen, they would take its place and be no better. */
static void withdraw_queued_twins(struct feeding *self, const struct job_view *job)
{
    const struct request *size = &submit_of(job)->request;
    for (const struct job_view *other = dispatch_next(self->dispatch, NULL), *next; other;
         other = next) {
        const struct request *its = &submit_of(other)->request;
        next = dispatch_next(self->dispatch, other);
        if (!other->job->begun && other->is_fed && submit_agents(submit_of(other)) == 1 &&
            its->cpus == size->cpus && its->gpus == size->gpus &&
            llabs(its->mem_bytes - size->mem_bytes) <= size->mem_bytes / 10)
            self->has_withdrawn |=
                dispatch_withdraw(self->dispatch, other, "its tasks need a job of another size");
    }
    self->queued = dispatch_next(self->dispatch, NULL);
}

/* An agent that ends frees nothing while its job goes on, so it waits with the others. */
static bool has_busy_neighbour(const struct feeding *self, const struct job_view *job)
{
    for (const struct job_view *other = NULL;
         submit_of(job)->agents > 1 && (other = dispatch_next(self->dispatch, other));)
        if (job_is_beside(other->job, job->job) && other->load.tasks &&
            (other->job->begun ? other->is_fed : is_starting(self, job, other)))
            return true;
    return false;
}

/* Takes back what a job that is held up has not claimed. If it had room for that, its agent wants
 * no more, as when it has found that its time is nearly up. */
static bool has_stopped_claiming(struct feeding *self, const struct job_view *job)
{
    struct load capacity = provision_capacity(submit_of(job), self->run->plan->def->reserve);
    size_t unstarted = job->unstarted;
    bool had_room = job->load.tasks <= capacity.tasks && job->load.cpus <= capacity.cpus;
    dispatch_revoke(self->dispatch, job);
    return had_room && job->unstarted < unstarted;
}

/* Whether the job's unused slots count for -j, and so may keep other jobs from being submitted. An
 * agent with neighbours would free nothing by ending. */
static bool holds_back_slots(const struct feeding *self, const struct job_view *job)
{
    return self->run->plan->def->caps.jobs > 0 && submit_agents(submit_of(job)) == 1;
}

static enum node_verdict judge_node(struct dispatch *dispatch, const struct job_view *job)
{
    return bad_nodes_judge(dispatch_bad_nodes(dispatch), job->job->writer.origin.host,
                           !job->load.tasks, job->avoided,
                           fleet_times(dispatch_fleet(dispatch))->now_s);
}

/* Gives no tasks to a job on a node where they all fail. It would go through the queue in no time.
 */
static void starve(struct feeding *self, const struct job_view *job, enum node_verdict verdict)
{
    dispatch_revoke(self->dispatch, job);
    if (verdict == NODE_BAD || !self->left)
        dispatch_finish(self->dispatch, job);
    else if (!job->load.tasks && self->now_s > job->moved_s + CHUNK_STALE_S)
        dispatch_offer(self->dispatch, job, NULL, 0);
}

static void feed(struct feeding *self, const struct job_view *job)
{
    enum node_verdict verdict = judge_node(self->dispatch, job);
    if (verdict >= NODE_SUSPECT) {
        starve(self, job, verdict);
        return;
    }
    size_t ahead = verdict == NODE_GOOD ? tasks_ahead(self, job) : 0;
    bool has_free_slot = job->load.tasks < submit_of(job)->slots;
    bool is_held_up = feeder_is_held_up(self->dispatch, job);
    if (job->unstarted && is_held_up && has_stopped_claiming(self, job)) {
        dispatch_finish(self->dispatch, job);
        return;
    }
    bool wants_more = has_free_slot || 2 * job->unstarted < ahead;
    if (!wants_more && !job->unstarted)
        return;
    struct outlook next = look_ahead(self, job);
    bool is_missized = is_worth_replacing(self, job, &next);
    if ((next.is_for_others && wants_more) || is_missized) {
        dispatch_revoke(self->dispatch, job);
        dispatch_finish(self->dispatch, job);
        if (is_missized && demand_starts_low(&next.demand))
            withdraw_queued_twins(self, job);
        return;
    }
    bool would_return_them = is_held_up && job->has_returned;
    if (!wants_more || (!would_return_them && top_up(self, job, &next.demand, ahead)) ||
        !has_free_slot)
        return;
    bool is_idle = !job->load.tasks;
    if (is_held_up && !is_idle) {
        if (next.has_tasks && holds_back_slots(self, job))
            dispatch_finish(self->dispatch, job);
        return;
    }
    if (is_idle || !self->left)
        take_over_queued(self, job);
    if (!is_idle || self->has_withdrawn)
        return;
    if (!has_busy_neighbour(self, job))
        dispatch_finish(self->dispatch, job);
    else if (self->now_s > job->moved_s + CHUNK_STALE_S)
        dispatch_offer(self->dispatch, job, NULL, 0);
}

/* Returns whether it withdrew a job, whose tasks are then for another pass. */
static bool feed_all(const struct coordinator *run, struct dispatch *dispatch)
{
    struct feeding self = {run, dispatch, .now_s = fleet_times(dispatch_fleet(dispatch))->now_s,
                           .left = queue_left(run->queue), .queued = dispatch_next(dispatch, NULL)};
    for (const struct job_view *job = NULL; (job = dispatch_next(dispatch, job));)
        self.slots += is_being_fed(job) ? submit_of(job)->slots : 0;
    if (!self.slots)
        return false;
    AUTO(backlog_close) struct backlog *backlog = backlog_open(run, dispatch);
    self.backlog = backlog;
    self.each_s = run_times_typical_s(dispatch_run_times(dispatch), self.now_s);
    for (const struct job_view *job = NULL; (job = dispatch_next(dispatch, job));)
        if (is_being_fed(job))
            feed(&self, job);
    dispatch_publish(dispatch);
    return self.has_withdrawn;
}

/* Whether another job would start the tasks that wait in one that got them all at once. */
static bool keeps_tasks_waiting(const struct coordinator *run, struct dispatch *dispatch,
                                const struct job_view *job)
{
    const size_t *counts = queue_progress(run->queue)->counts;
    int64_t width = run->plan->def->caps.jobs;
    double stuck_s = fleet_times(dispatch_fleet(dispatch))->now_s - job->moved_s;
    return feeder_is_held_up(dispatch, job) &&
           stuck_s > run_times_wait_s(dispatch_run_times(dispatch)) &&
           (width <= 0 || counts[STATUS_RUNNING] + submit_of(job)->slots <= (size_t)width);
}

/* Tells the nodes' record what runs where, and takes back the tasks of jobs that are not fed, if
 * those are held up or on a bad node. */
static void watch_running(const struct coordinator *run, struct dispatch *dispatch)
{
    double now_s = fleet_times(dispatch_fleet(dispatch))->now_s;
    for (const struct job_view *job = NULL; (job = dispatch_next(dispatch, job));) {
        if (!job->job->begun)
            continue;
        if (isfinite(job->busy_since_s))
            bad_nodes_note_running(dispatch_bad_nodes(dispatch), job->job->writer.origin.host,
                                   now_s - job->busy_since_s, now_s);
        if (!submit_of(job)->is_fed && job->unstarted &&
            (keeps_tasks_waiting(run, dispatch, job) || judge_node(dispatch, job) == NODE_BAD))
            dispatch_ask_back(dispatch, job);
    }
}

void feeder_step(const struct coordinator *run, struct dispatch *dispatch)
{
    watch_running(run, dispatch);
    if (!dispatch_has_room(dispatch))
        feeder_stop(dispatch);
    while (feed_all(run, dispatch))
        continue;
}

void feeder_stop(struct dispatch *dispatch)
{
    for (const struct job_view *job = NULL; (job = dispatch_next(dispatch, job));) {
        dispatch_ask_back(dispatch, job);
        if (!is_being_fed(job))
            continue;
        dispatch_revoke(dispatch, job);
        dispatch_finish(dispatch, job);
    }
    dispatch_publish(dispatch);
}
