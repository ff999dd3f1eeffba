#include "coordinator/packer.h"

#include <math.h>

#include "coordinator/routing.h"
#include "policy/halt.h"
#include "policy/pack.h"

enum {
    MAX_TASKS_AT_ONCE = 20000, /* every job of an array reads the whole array's file */
    WARMUP_JOBS = 8,           /* they show whether tasks are short enough to pack, */
    WARMUP_ABOVE_TASKS = 32,   /* if there are more tasks than this, */
    WARMUP_S = 20,             /* and they end within this time */
    SMALL_QUEUE = 100,         /* a site that allows fewer jobs sets how widely work is spread */
    MAX_GAP_S = 30,
};

struct packer {
    const struct coordinator *run;
    const struct job_def *def;
    struct dispatch *dispatch;
    const struct fleet *fleet;
    struct submitter *submitter;
    const struct poll_times *times;
    double first_submitted_s, submitted_s;
    bool told_of_memory;
};

/* How much may be submitted now. */
struct job_room {
    size_t jobs;
    size_t slots; /* of -j; SIZE_MAX without it */
};

/* The attempts that were taken from the queue for one pass. */
struct taken {
    struct attempt_spec **attempts; /* NULL once it is in an array */
    struct pack_item *items;        /* their `order` is a position in `attempts` */
    size_t count;
};

struct packer *packer_open(const struct coordinator *run, struct dispatch *dispatch)
{
    struct packer *self = xmalloc(sizeof *self);
    *self = (struct packer){.run = run,
                            .def = run->plan->def,
                            .dispatch = dispatch,
                            .fleet = dispatch_fleet(dispatch),
                            .submitter = dispatch_submitter(dispatch),
                            .times = fleet_times(dispatch_fleet(dispatch)),
                            .first_submitted_s = INFINITY,
                            .submitted_s = -INFINITY};
    return self;
}

void packer_close(struct packer *self)
{
    free(self);
}

double packer_submitted_s(const struct packer *self)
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

/* Tasks that fail at once look short, so while all fail alike only enough are sent to halt. */
static bool may_halt(const struct packer *self)
{
    return completion_may_halt(self->run->completion) &&
           (fleet_open_count(self->fleet) ||
            submitter_next_job(self->submitter) <= HALT_FIRST_TASKS);
}

static bool is_warming_up(const struct packer *self, size_t waiting)
{
    const struct spec *spec = self->def->spec;
    if (spec->detach || spec->pack_tasks || self->times->now_s > self->first_submitted_s + WARMUP_S)
        return false;
    size_t enough = MIN(WARMUP_JOBS, submitter_limits(self->submitter).open_jobs) / 2 + 1;
    return waiting > WARMUP_ABOVE_TASKS &&
           (run_times_count(dispatch_run_times(self->dispatch)) < enough || may_halt(self));
}

static struct pack_query query_for(const struct packer *self, size_t waiting)
{
    size_t open_jobs = submitter_limits(self->submitter).open_jobs;
    size_t width = open_jobs < SMALL_QUEUE ? open_jobs : 0;
    int64_t jobs = self->def->caps.jobs;
    return (struct pack_query){
        .spec = self->def->spec,
        .reserve = self->def->reserve,
        .typical_s = run_times_typical_s(dispatch_run_times(self->dispatch), self->times->now_s),
        .waiting = waiting,
        .width = jobs > 0 && (!width || (size_t)jobs < width) ? jobs : (int64_t)width,
    };
}

/* Each free slot of -j is given its share of all the work, queued behind the array's throttle,
 * unless later tasks should wait for what the earlier ones teach. */
static struct job_room find_room(const struct packer *self, size_t waiting_jobs, bool warming_up)
{
    struct job_room room = {
        less(submitter_limits(self->submitter).open_jobs, fleet_open_count(self->fleet)), SIZE_MAX};
    if (warming_up)
        room.jobs = MIN(room.jobs, less(may_halt(self) ? HALT_FIRST_TASKS : WARMUP_JOBS,
                                        submitter_next_job(self->submitter) - 1));
    if (self->def->caps.jobs <= 0)
        return room;
    size_t width = (size_t)self->def->caps.jobs;
    bool patient = warming_up || (learns_requests(self->def) && !self->def->spec->detach);
    room.slots = less(width, fleet_max_running(self->fleet));
    room.jobs = MIN(room.jobs, room.slots * (patient ? 1 : (waiting_jobs + width - 1) / width));
    return room;
}

static struct taken take(struct packer *self, size_t most)
{
    AUTO(error_clear) struct error err = {0};
    struct taken taken = {xcalloc(most + 1, sizeof(struct attempt_spec *)),
                          xcalloc(most + 1, sizeof *taken.items), 0};
    struct attempt_spec *attempt;
    while (taken.count < most && queue_take(self->run->queue, &attempt) == SUPPLY_READY) {
        struct route route = {0};
        if (!routing_find(self->def, attempt->task, &attempt->request, &route, &err))
            session_fail(self->run->session, &err);
        taken.items[taken.count] =
            (struct pack_item){attempt->request, pack_route_key(&route), (uint32_t)taken.count};
        taken.attempts[taken.count++] = attempt;
    }
    return taken;
}

static void give_back_rest(struct packer *self, struct taken *taken)
{
    for (size_t i = taken->count; i-- > 0;)
        if (taken->attempts[i])
            queue_give_back(self->run->queue, taken->attempts[i]);
    free(taken->attempts);
    free(taken->items);
}

/* How long a class's tasks take. The typical time says little of those that were given more, or
 * that have shown that they take longer. */
static double class_time_s(const struct packer *self, const struct taken *taken,
                           const struct request_class *class, double typical_s)
{
    double usual_limit_s = run_times_typical_limit_s(dispatch_run_times(self->dispatch));
    if (typical_s < 0)
        return typical_s;
    if (usual_limit_s > 0)
        typical_s *= fmax((double)class->request.time_s / usual_limit_s, 1);
    for (size_t i = 0; i < class->count; i++) {
        const struct attempt_spec *attempt = taken->attempts[taken->items[class->first + i].order];
        const struct history *history =
            attempt->n > 1 ? ledger_find(self->run->plan->ledger, attempt->task->id) : NULL;
        if (history && history->last)
            typical_s = fmax(typical_s, history->last->usage.elapsed_s);
    }
    return typical_s;
}

static size_t end_of_equals(const struct taken *taken, size_t from, size_t to)
{
    size_t end = from + 1;
    while (end < to && request_equal(&taken->items[end].request, &taken->items[from].request))
        end++;
    return end;
}

/* Sends the first of the items from `from` to `to`, which are of one class, as one array. Returns
 * how many went, or 0 to end the pass. */
static size_t send_array(struct packer *self, struct pack_query query, struct job_room *room,
                         struct taken *taken, size_t from, size_t to)
{
    AUTO(error_clear) struct error ignored = {0};
    const struct attempt_spec *sample = taken->attempts[taken->items[from].order];
    struct array_request array = {0};
    if (!room->jobs || !room->slots ||
        !routing_find(self->def, sample->task, &sample->request, &array.route, &ignored))
        return 0;
    query.max_time_s = submission_max_time_s(self->def->site, &array.route);
    size_t per_job =
        job_def_needs_own_job(self->def, &sample->request) ? 1 : MIN(pack_size(&query), to - from);
    array.request = pack_request(&query, per_job);
    array.may_shrink = !refusals_have(fleet_refusals(self->fleet), &array.request);
    if (!array.may_shrink) { /* then each task gets a job of just its own size */
        query.request = sample->request;
        per_job = 1;
        to = end_of_equals(taken, from, to);
    }
    size_t jobs = (to - from + per_job - 1) / per_job;
    array.request = pack_request(&query, per_job);
    array.count = (uint32_t)MIN(MIN(jobs, room->jobs), submitter_limits(self->submitter).array);
    size_t count = MIN(to - from, array.count * per_job);
    array.may_shrink &= per_job > 1 || end_of_equals(taken, from, to) < from + count ||
                        !request_equal(&query.request, &sample->request);
    room->jobs -= array.count;
    if (room->slots != SIZE_MAX) {
        size_t share = MAX(MIN(room->slots * count / (taken->count - from), array.count), 1);
        array.throttle = share < array.count ? (uint32_t)share : 0;
        room->slots -= share;
    }
    AUTO(ptr_free) struct attempt_spec **attempts = xcalloc(count, sizeof(struct attempt_spec *));
    for (size_t i = 0; i < count; i++)
        attempts[i] = STEAL(taken->attempts[taken->items[from + i].order]);
    self->first_submitted_s = fmin(self->first_submitted_s, self->times->now_s);
    struct array_work work = {attempts, count, per_job,
                              pack_start_window_s(&query, &array.request)};
    return dispatch_array(self->dispatch, &array, &work) ? count : 0;
}

/* True if all of them went. */
static bool send_all(struct packer *self, struct taken *taken, struct pack_query query,
                     struct job_room room)
{
    size_t class_count;
    double typical_s = query.typical_s;
    AUTO(ptr_free)
    struct request_class *classes = pack_classify(taken->items, taken->count, &class_count);
    for (const struct request_class *class = classes; class < classes + class_count; class ++) {
        query.request = class->request;
        query.typical_s = class_time_s(self, taken, class, typical_s);
        for (size_t at = class->first, end = at + class->count, sent; at < end; at += sent)
            if (!(sent = send_array(self, query, &room, taken, at, end)))
                return false;
    }
    return true;
}

/* True if another pass at once may send more. */
static bool submit_once(struct packer *self)
{
    size_t waiting = queue_left(self->run->queue);
    struct pack_query query = query_for(self, waiting);
    bool warming_up = is_warming_up(self, waiting);
    /* Packs by time are sized by each task's limit, which is not known until it is taken. */
    bool blind = query.spec->pack_s > 0 && query.typical_s < 0;
    query.typical_s = warming_up ? -1 : query.typical_s;
    size_t size = pack_size(&query), array_before = submitter_limits(self->submitter).array;
    struct job_room room = find_room(self, (waiting + size - 1) / size, warming_up);
    size_t most = room.jobs && blind ? waiting : room.jobs * size;
    struct taken taken =
        take(self, MIN(MIN(most, waiting), MAX(MAX_TASKS_AT_ONCE / size, 1) * size));
    bool all_sent = !session_is_stopping(self->run->session) && send_all(self, &taken, query, room);
    give_back_rest(self, &taken);
    if (!taken.count)
        return false;
    self->submitted_s = self->times->now_s;
    return all_sent || submitter_limits(self->submitter).array < array_before;
}

/* While jobs are out, new attempts are gathered for a while, so that they make one array. */
static bool is_time_to_submit(const struct packer *self)
{
    const struct poll_times *times = self->times;
    double gap_s = fmin(fmax((times->now_s - times->started_s) / 30, 0.5), MAX_GAP_S);
    return times->now_s >= self->submitted_s + gap_s || !fleet_open_count(self->fleet);
}

static void warn_of_default_memory(struct packer *self)
{
    if (!self->told_of_memory && !self->def->spec->request[RESOURCE_MEM].text &&
        !learns_requests(self->def) && !self->run->plan->first_runner)
        session_notice(
            self->run->session,
            "without --mem, jobs get the site's default memory, which snug cannot raise");
    self->told_of_memory = true;
}

bool packer_step(struct packer *self)
{
    bool ready = submitter_is_ready(self->submitter);
    if (!ready || !queue_left(self->run->queue))
        return ready;
    warn_of_default_memory(self);
    if (!is_time_to_submit(self) || !submitter_prepare(self->submitter))
        return false;
    while (ready && dispatch_has_room(self->dispatch)) {
        bool again = submit_once(self);
        session_tick(self->run->session);
        ready = submitter_is_ready(self->submitter);
        if (!again)
            break;
    }
    return ready;
}
