#include "coordinator/feeder.h"

#include <math.h>

#include "coordinator/backlog.h"
#include "store/chunks.h"

enum { LOOK_AHEAD = 512, SAMPLE = 16, MAX_CHUNK = 10000, START_UP_S = 30 };

/* A job is given this much work ahead; near the run's end less, but at least the second. */
static const double AHEAD_S = 2, MIN_AHEAD_S = 0.25;
/* A job that should have less than the first share of its memory, or more than the second, is
 * replaced if that is worth a wait in the queue; and below the third, whatever the wait. */
static const double LOOSE_SHARE = 0.78, TIGHT_SHARE = 1.35, WASTEFUL_SHARE = 0.3;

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
    return job->job->begun && each_s >= 0 && job->load.tasks > 0 &&
           (job->unstarted || job->load.tasks >= submit_of(job)->slots) &&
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
    return (size_t)fmin(fmax(ahead, floor(slots * MIN_AHEAD_S / self->each_s)), MAX_CHUNK);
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

static bool is_wrong_size(const struct feeding *self, const struct job_view *job,
                          const struct demand *demand)
{
    const struct job_def *def = self->run->plan->def;
    const struct tier *tier = site_find_tier(def->site, submit_of(job)->tier);
    if (!tier)
        return false;
    struct provision_rules rules = {def->spec, tier, .reserve = def->reserve};
    double share = provision_needed_share(submit_of(job), demand, &rules);
    double left_s = (double)self->left * self->each_s / (double)self->slots;
    double queued_s = run_times_wait_s(dispatch_run_times(self->dispatch));
    if (share < WASTEFUL_SHARE)
        return self->left > submit_of(job)->slots || left_s > queued_s;
    return (share < LOOSE_SHARE || share > TIGHT_SHARE) &&
           (share < LOOSE_SHARE * LOOSE_SHARE || self->now_s - job->begun_s > queued_s) &&
           left_s > queued_s + 2 * self->each_s;
}

/* Describes the next tasks that the job could run, if there are any. Returns whether the tasks that
 * come next are for other jobs: of another kind or size. */
static bool is_outgrown(struct feeding *self, const struct job_view *job, struct demand *demand)
{
    const struct attempt_spec *next[SAMPLE];
    size_t count = 0, misses = 0;
    for (size_t at = self->first; count < SAMPLE; at++, count++)
        if (!(next[count] = find_next(self, job, &at, &misses)))
            break;
    if (!count)
        return misses > 0;
    *demand = backlog_demand(self->backlog, next, count);
    return is_wrong_size(self, job, demand);
}

/* How many tasks the job should run at once, given how they grow. An agent starts whatever their
 * first requests let it, so the room is kept from here. Tasks that have run for a while have mostly
 * grown already, and if they stayed small there is room for one more. */
static int64_t slots_with_growth(const struct feeding *self, const struct job_view *job,
                                 const struct demand *demand, const struct load *capacity)
{
    if (demand->growth_bytes <= demand->mean_bytes / 10)
        return capacity->tasks;
    int64_t room_bytes = capacity->mem_bytes - demand->deviation_bytes;
    int64_t slots = MAX(room_bytes / demand->mean_bytes, 1);
    if (!job->unstarted && self->now_s - job->moved_s > self->each_s / 3 &&
        job->load.mem_bytes + demand->mean_bytes <= room_bytes)
        slots = MAX(slots, job->load.tasks + 1);
    return MIN(slots, capacity->tasks);
}

/* Returns how many attempts it offered. */
static size_t top_up(struct feeding *self, const struct job_view *job, const struct demand *demand,
                     size_t ahead)
{
    struct load capacity = provision_capacity(submit_of(job), self->run->plan->def->reserve);
    struct load load = job->load;
    int64_t slots = slots_with_growth(self, job, demand, &capacity);
    ahead = slots < capacity.tasks ? 0 : ahead;
    capacity.tasks = slots;
    AUTO(ptr_free) struct attempt_spec **chunk = NULL;
    size_t count = 0, misses = 0, waiting = job->unstarted;
    struct attempt_spec *attempt;
    for (size_t at = self->first; (waiting < ahead || load.tasks < capacity.tasks) &&
                                  (attempt = find_next(self, job, &at, &misses));
         at++) {
        bool starts_now = admit_fits(&capacity, &load, &attempt->request);
        if (!starts_now && waiting >= ahead) {
            misses += LOOK_AHEAD / SAMPLE;
            continue;
        }
        waiting += !starts_now;
        load_add(&load, &attempt->request, 1);
        *ARRAY_PUSH(chunk, count) = backlog_take(self->backlog, at);
    }
    if (count)
        dispatch_offer(self->dispatch, job, chunk, count);
    return count;
}

/* Whether `other` is an agent of the same scheduler job, which should begin any moment. */
static bool is_starting(const struct feeding *self, const struct job_view *job,
                        const struct job_view *other)
{
    return job_is_beside(other->job, job->job) && self->now_s < job->begun_s + START_UP_S;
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
            backlog_suits(self->backlog, job, &sample->request) &&
            admit_fits(&capacity, &job->load, &sample->request) &&
            !backlog_is_solitary(self->backlog, sample) &&
            dispatch_withdraw(self->dispatch, other, "a running job took over its tasks")) {
            self->has_withdrawn = true;
            return;
        }
    }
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

static void feed(struct feeding *self, const struct job_view *job)
{
    size_t ahead = tasks_ahead(self, job);
    bool has_free_slot = job->load.tasks < submit_of(job)->slots;
    if (job->unstarted && feeder_is_held_up(self->dispatch, job) &&
        has_stopped_claiming(self, job)) {
        dispatch_finish(self->dispatch, job);
        return;
    }
    if (!has_free_slot && 2 * job->unstarted >= ahead)
        return;
    struct demand demand = {0};
    if (is_outgrown(self, job, &demand)) {
        dispatch_revoke(self->dispatch, job);
        dispatch_finish(self->dispatch, job);
        return;
    }
    if (top_up(self, job, &demand, ahead) || !has_free_slot)
        return;
    bool is_idle = !job->load.tasks;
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

void feeder_step(const struct coordinator *run, struct dispatch *dispatch)
{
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
