#include "coordinator/scaler.h"

#include <math.h>

#include "agent/users_job.h"
#include "coordinator/demands.h"
#include "coordinator/feeder.h"
#include "plan/spending.h"

enum {
    SAMPLE_TASKS = 512,
    MAX_TASKS_AT_ONCE = 20000, /* every job of an array reads the whole array's file */
    MAX_GAP_S = 30,
};

struct scaler {
    const struct coordinator *run;
    const struct job_def *def;
    struct dispatch *dispatch;
    const struct fleet *fleet;
    struct submitter *submitter;
    const struct poll_times *times;
    double tried_s, submitted_s;
    bool told_of_memory;
};

/* One look at the backlog. */
struct scaling {
    struct scaler *scaler;
    struct backlog *backlog;
    size_t jobs, slots; /* that may still be submitted; without -j, slots is SIZE_MAX */
    size_t unsent;      /* of the attempts that were sampled */
    bool sent_any, was_refused;
};

struct scaler *scaler_open(const struct coordinator *run, struct dispatch *dispatch)
{
    struct scaler *self = xmalloc(sizeof *self);
    *self = (struct scaler){.run = run,
                            .def = run->plan->def,
                            .dispatch = dispatch,
                            .fleet = dispatch_fleet(dispatch),
                            .submitter = dispatch_submitter(dispatch),
                            .times = fleet_times(dispatch_fleet(dispatch)),
                            .tried_s = -INFINITY,
                            .submitted_s = -INFINITY};
    return self;
}

void scaler_close(struct scaler *self)
{
    free(self);
}

double scaler_submitted_s(const struct scaler *self)
{
    return self->submitted_s;
}

static bool learns_requests(const struct job_def *def)
{
    return sizer_is_auto(def->sizer, RESOURCE_MEM) || sizer_is_auto(def->sizer, RESOURCE_TIME);
}

static size_t less(size_t amount, size_t used)
{
    return amount > used ? amount - used : 0;
}

/* The most tasks that the present jobs can come to run at once. */
static size_t slots_in_use(const struct dispatch *dispatch)
{
    size_t total = 0, of_array = 0;
    for (const struct job_view *job = dispatch_next(dispatch, NULL), *next; job; job = next) {
        const struct submit *submit = &job->job->submission->submit;
        size_t slots = MAX(submit->slots, 1);
        of_array += job->is_fed ? slots : MIN(slots, (size_t)job->load.tasks);
        next = dispatch_next(dispatch, job);
        if (next && next->job->submission == job->job->submission)
            continue;
        size_t throttled = submit->throttle * slots * submit_agents(submit);
        total += throttled ? MIN(of_array, throttled) : of_array;
        of_array = 0;
    }
    return total;
}

/* Counts the shared jobs that will get to the class's tasks. */
static void count_open_jobs(const struct scaling *pass, const struct task_class *class,
                            struct demand *demand)
{
    const struct scaler *self = pass->scaler;
    const struct request *first = &backlog_peek(pass->backlog, class->positions[0])->request;
    for (const struct job_view *job = NULL; (job = dispatch_next(self->dispatch, job));) {
        if (!job->is_fed || !backlog_suits(pass->backlog, job, first) ||
            feeder_is_held_up(self->dispatch, job))
            continue;
        size_t slots = provision_slots(&job->job->submission->submit, demand, self->def->reserve);
        demand->open_slots += slots;
        demand->running_slots += job->job->begun ? slots : 0;
        demand->running_jobs += job->job->begun;
        demand->waiting_jobs += !job->job->begun;
    }
}

static struct spending worst_case(const struct scaler *self, const struct provision *made,
                                  const struct provision_rules *rules)
{
    struct spending worst = spending_worst(rules->tier, &made->request, made->agents);
    struct spending following =
        account_coordinator_due(queue_account(self->run->queue), made->request.time_s);
    spending_add(&worst, &following);
    return worst;
}

/* The class's jobs, made smaller for as long as such jobs were refused or are over the budget. */
static struct provision provide(const struct scaling *pass, const struct task_class *class)
{
    const struct scaler *self = pass->scaler;
    struct demand demand = class->demand;
    struct provision_rules rules = demands_rules(self->def, class);
    if (self->def->spec->on == ON_LOCAL)
        return provision_on_nodes(users_job_node_size(self->def), users_job_nodes(self->def),
                                  &demand, &rules);
    rules.max_jobs = pass->jobs;
    rules.max_slots = pass->slots;
    if (!class->is_solitary)
        count_open_jobs(pass, class, &demand);
    for (;; rules.halvings++) {
        struct provision made = provision_make(&demand, &rules);
        struct spending worst = worst_case(self, &made, &rules);
        if (!made.slots || !(refusals_cover(fleet_refusals(self->fleet), &made.request) ||
                             account_covers_jobs(queue_account(self->run->queue), &worst, 1) < 0))
            return made;
    }
}

/* Jobs that get all their tasks at once wait behind their array's throttle, so each free slot of -j
 * is given its share of all the work; unless later tasks should wait for what earlier ones teach.
 */
static void keep_to_width(struct scaling *pass, const struct provision *made, size_t tasks,
                          struct array_request *array)
{
    const struct scaler *self = pass->scaler;
    size_t each = MAX(made->slots, 1) * made->agents, at_once = array->count;
    if (pass->slots == SIZE_MAX)
        return;
    if (!made->is_fed) {
        size_t width = (size_t)self->def->caps.jobs, free_jobs = pass->slots / each;
        size_t waiting = pass->unsent + queue_left(self->run->queue);
        bool is_patient = learns_requests(self->def);
        size_t turns = is_patient ? 1 : (waiting + width - 1) / width;
        array->count = (uint32_t)MIN(array->count, free_jobs * turns);
        at_once = MIN(MAX(free_jobs * tasks / pass->unsent, 1), array->count);
        array->throttle = at_once < array->count ? (uint32_t)at_once : 0;
    }
    pass->slots = less(pass->slots, at_once * each);
}

/* Sends one array for the first of these positions. Returns how many of them went. */
static size_t send_array(struct scaling *pass, const struct task_class *class,
                         const struct provision *made, const size_t *positions, size_t count,
                         bool may_shrink)
{
    struct scaler *self = pass->scaler;
    struct provision_rules rules = demands_rules(self->def, class);
    struct spending worst = worst_case(self, made, &rules);
    size_t agents = made->agents, per_job = made->tasks_each * agents;
    size_t jobs = MIN(MIN(made->jobs, pass->jobs), submitter_limits(self->submitter).array);
    jobs = MIN(jobs, agents > 1 ? MAX(count / per_job, 1) : (count + per_job - 1) / per_job);
    int64_t affordable =
        account_covers_jobs(queue_account(self->run->queue), &worst, (int64_t)jobs);
    struct array_request array = {.count = (uint32_t)MAX(affordable, 0),
                                  .request = made->request,
                                  .route = class->route,
                                  .agents = (uint32_t)agents,
                                  .slots = made->slots,
                                  .is_fed = made->is_fed,
                                  .may_shrink = may_shrink};
    keep_to_width(pass, made, MIN(count, array.count * per_job), &array);
    if (!array.count || pass->was_refused)
        return 0;
    count = MIN(count, array.count * per_job);
    AUTO(ptr_free) struct attempt_spec **attempts = xcalloc(count, sizeof(struct attempt_spec *));
    for (size_t i = 0; i < count; i++)
        attempts[i] = backlog_take(pass->backlog, positions[i]);
    pass->jobs -= array.count;
    pass->unsent -= count;
    pass->sent_any = true;
    pass->was_refused = !dispatch_array(self->dispatch, &array,
                                        &(struct array_work){attempts, count, made->tasks_each});
    return count;
}

static size_t count_equal(const struct backlog *backlog, const size_t *positions, size_t count)
{
    const struct request *first = &backlog_peek(backlog, positions[0])->request;
    size_t equal = 1;
    while (equal < count && request_equal(&backlog_peek(backlog, positions[equal])->request, first))
        equal++;
    return equal;
}

/* A job each, at the class's largest request; or at a task's own, where that one cannot be had. */
static size_t send_own(struct scaling *pass, const struct task_class *class, size_t from)
{
    const struct scaler *self = pass->scaler;
    const size_t *positions = class->positions + from;
    const struct request *own = &backlog_peek(pass->backlog, *positions)->request;
    struct provision_rules rules = demands_rules(self->def, class);
    size_t count = class->count - from, equal = count_equal(pass->backlog, positions, count);
    rules.max_jobs = count;
    struct provision made = provision_make(&class->demand, &rules);
    struct spending worst = worst_case(self, &made, &rules);
    if (!refusals_have(fleet_refusals(self->fleet), &made.request) &&
        account_covers_jobs(queue_account(self->run->queue), &worst, 1) >= 0)
        return send_array(pass, class, &made, positions, count,
                          equal < count || !request_equal(own, &class->demand.largest));
    made.request = provision_own_request(own, rules.reserve);
    worst = worst_case(self, &made, &rules);
    if (account_covers_jobs(queue_account(self->run->queue), &worst, 1) >= 0)
        return send_array(pass, class, &made, positions, equal, false);
    queue_leave_for_budget(self->run->queue, backlog_take(pass->backlog, *positions), &worst);
    pass->unsent--;
    return 1;
}

static void send_class(struct scaling *pass, const struct task_class *class)
{
    struct provision made = provide(pass, class);
    size_t sent = 1;
    if (made.slots) {
        for (size_t at = 0; at < class->count && made.jobs && sent; at += sent) {
            size_t jobs_before = pass->jobs;
            sent = send_array(pass, class, &made, class->positions + at, class->count - at, true);
            made.jobs -= jobs_before - pass->jobs;
        }
        return;
    }
    AUTO(demands_free) struct demands own = {0};
    demands_find_own(&own, pass->scaler->run, pass->backlog, class->positions, class->count);
    for (size_t i = 0; i < own.count && sent; i++)
        for (size_t at = 0; at < own.classes[i].count && sent; at += sent)
            sent = send_own(pass, &own.classes[i], at);
}

/* How many attempts must be sampled to hold the first tasks of all the jobs that are wanted. */
static size_t sample_needed(const struct scaling *pass, const struct demands *demands)
{
    size_t needed = 0;
    for (const struct task_class *at = demands->classes; at < demands->classes + demands->count;
         at++) {
        struct provision made = provide(pass, at);
        size_t tasks = made.jobs * made.agents * made.tasks_each;
        size_t most = MAX(MAX_TASKS_AT_ONCE / made.tasks_each, 1) * made.tasks_each;
        needed = MAX(needed, MIN(tasks * demands->sampled / at->count, most));
    }
    return needed;
}

/* True if another pass at once may send more. */
static bool submit_once(struct scaler *self)
{
    struct submit_limits limits = submitter_limits(self->submitter);
    int64_t width = self->def->spec->on == ON_LOCAL ? 0 : self->def->caps.jobs;
    AUTO(backlog_close) struct backlog *backlog = backlog_open(self->run, self->dispatch);
    struct scaling pass = {self, backlog, less(limits.open_jobs, fleet_open_count(self->fleet)),
                           .slots = width > 0 ? less((size_t)width, slots_in_use(self->dispatch))
                                              : SIZE_MAX};
    if (!pass.jobs || !pass.slots)
        return false;
    AUTO(demands_free) struct demands demands = {0};
    demands_find(&demands, self->run, backlog, SAMPLE_TASKS);
    size_t needed = sample_needed(&pass, &demands);
    if (needed > demands.sampled && backlog_reach(backlog, demands.sampled)) {
        demands_free(&demands);
        demands_find(&demands, self->run, backlog, needed);
    }
    pass.unsent = demands.sampled;
    for (size_t i = 0; i < demands.count && pass.jobs && pass.slots && !pass.was_refused &&
                       !session_is_stopping(self->run->session);
         i++)
        send_class(&pass, &demands.classes[i]);
    if (pass.sent_any)
        self->submitted_s = self->times->now_s;
    return pass.was_refused ? submitter_limits(self->submitter).array < limits.array
                            : pass.unsent < demands.sampled;
}

/* While jobs are out, new attempts are gathered for a while, so that they make one array. */
static bool is_time_to_submit(const struct scaler *self)
{
    const struct poll_times *times = self->times;
    double gap_s = fmin(fmax((times->now_s - times->started_s) / 30, 0.5), MAX_GAP_S);
    return !fleet_open_count(self->fleet) ||
           (times->now_s >= self->submitted_s + gap_s && times->now_s >= self->tried_s + gap_s / 4);
}

static void warn_of_default_memory(struct scaler *self)
{
    if (!self->told_of_memory && self->def->spec->on != ON_LOCAL &&
        !self->def->spec->request[RESOURCE_MEM].text && !learns_requests(self->def) &&
        !self->run->plan->first_run)
        session_notice(
            self->run->session,
            "without --mem, jobs get the site's default memory, which snug cannot raise");
    self->told_of_memory = true;
}

bool scaler_step(struct scaler *self)
{
    bool ready = submitter_is_ready(self->submitter);
    if (!ready || !queue_left(self->run->queue))
        return ready;
    warn_of_default_memory(self);
    if (!is_time_to_submit(self) || !submitter_prepare(self->submitter))
        return false;
    self->tried_s = self->times->now_s;
    while (ready && dispatch_has_room(self->dispatch)) {
        bool again = submit_once(self);
        session_tick(self->run->session);
        ready = submitter_is_ready(self->submitter);
        if (!again)
            break;
    }
    return ready;
}
