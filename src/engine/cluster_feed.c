/* Decides how much to submit next, and cuts it into arrays. */
#include <math.h>

#include "engine/agenda_state.h"
#include "engine/controller.h"

enum {
    MOST_OPEN_JOBS = 10000,
    MOST_TASKS_AT_ONCE = 20000, /* every job of an array reads the whole array's file */
    PILOT_JOBS = 8,             /* they show whether tasks are short enough to pack, */
    PILOT_ABOVE_TASKS = 32,     /* if there are more tasks than this, */
    PILOT_S = 20,               /* and they end within this time */
    MOST_FEED_GAP_S = 30,
};

void feed_learn(struct controller *self, const struct attempt *ended)
{
    if (ended->usage.elapsed_s < 0 || ended->status == STATUS_INTERRUPTED ||
        ended->status == STATUS_CANCELLED)
        return;
    self->ended_sum_s += ended->usage.elapsed_s;
    self->ended_limits_s += (double)ended->request.time_s;
    self->ended_count++;
}

/* Attempts that still run count with their time so far, since short ones end first. */
static double typical_s(const struct controller *self)
{
    double sum_s = self->ended_sum_s;
    for (size_t i = 0; i < self->batch_count; i++)
        for (uint32_t k = 0; k < self->batches[i]->record->submit.count; k++) {
            const struct job *job = &self->batches[i]->jobs[k];
            if (job->stage != STAGE_DONE && job->running)
                sum_s += self->now_s - job->task_since_s;
        }
    static const double overhead_s = 0.003;
    return self->ended_count ? sum_s / (double)self->ended_count + overhead_s : -1;
}

static bool learns_requests(const struct plan *plan)
{
    return sizer_is_auto(plan->def->sizer, RESOURCE_MEM) ||
           sizer_is_auto(plan->def->sizer, RESOURCE_TIME);
}

/* How much may be submitted now. */
struct room {
    size_t jobs;
    size_t slots; /* of -j; SIZE_MAX without it */
};

static size_t less(size_t amount, size_t used)
{
    return amount > used ? amount - used : 0;
}

/* Under -j, an array holds as many slots as it can run at once. */
static size_t free_slots(const struct controller *self)
{
    size_t slots = (size_t)self->plan->def->caps.jobs;
    if (self->plan->def->caps.jobs <= 0)
        return SIZE_MAX;
    for (size_t i = 0; i < self->batch_count; i++) {
        const struct batch *batch = self->batches[i];
        uint32_t throttle = batch->record->submit.throttle;
        slots = less(slots, throttle ? MIN(throttle, batch->open) : batch->open);
    }
    return slots;
}

/* The most jobs that the site lets us have, less those that --detach needs for its rounds. */
static size_t queue_size(const struct controller *self)
{
    size_t size = self->limits.queued_jobs ? self->limits.queued_jobs : MOST_OPEN_JOBS;
    size = MIN(size, MOST_OPEN_JOBS);
    if (self->learned_room && self->now_s < self->learned_until_s)
        size = MIN(size, self->learned_room);
    if (self->plan->def->spec->detach)
        size = less(size, self->plan->first_runner ? 2 : 1);
    return MAX(size, 1);
}

/* Tasks that fail at once look short. While all fail alike, only enough are sent to halt the run.
 */
static bool may_halt(const struct controller *self)
{
    const struct halt *halt = &self->session->agenda->halt;
    return !halt->limit && !halt->cleared && halt->alike > 0 &&
           (self->open_jobs || self->next_job <= HALT_FIRST_TASKS);
}

static bool is_piloting(const struct controller *self, size_t waiting)
{
    const struct spec *spec = self->plan->def->spec;
    if (spec->detach || spec->pack_tasks || self->now_s > self->first_fed_s + PILOT_S)
        return false;
    return waiting > PILOT_ABOVE_TASKS &&
           (self->ended_count < MIN(PILOT_JOBS, queue_size(self)) / 2 + 1 || may_halt(self));
}

static struct pack_query query_for(const struct controller *self, size_t waiting)
{
    size_t width = queue_size(self) < MOST_OPEN_JOBS / 100 ? queue_size(self) : 0;
    int64_t jobs = self->plan->def->caps.jobs;
    return (struct pack_query){
        .spec = self->plan->def->spec,
        .reserve = self->plan->def->reserve,
        .typical_s = typical_s(self),
        .waiting = waiting,
        .width = jobs > 0 && (!width || (size_t)jobs < width) ? jobs : (int64_t)width,
    };
}

/* Each slot of -j is given its share of all the work, queued behind the array's throttle, unless
 * later tasks should wait for what the earlier ones teach. */
static struct room find_room(const struct controller *self, size_t waiting_jobs, bool piloting)
{
    struct room room = {less(queue_size(self), self->open_jobs), free_slots(self)};
    if (piloting)
        room.jobs = MIN(room.jobs,
                        less(may_halt(self) ? HALT_FIRST_TASKS : PILOT_JOBS, self->next_job - 1));
    if (self->probe_most)
        room.jobs = MIN(room.jobs, self->probe_most);
    if (room.slots == SIZE_MAX)
        return room;
    size_t width = (size_t)self->plan->def->caps.jobs;
    bool patient = piloting || (learns_requests(self->plan) && !self->plan->def->spec->detach);
    room.jobs = MIN(room.jobs, room.slots * (patient ? 1 : (waiting_jobs + width - 1) / width));
    return room;
}

/* Tasks that were taken from the agenda for one pass. */
struct haul {
    struct due *dues; /* n is 0 once it is in an array */
    struct parcel *parcels;
    size_t count;
};

static void take(struct controller *self, struct haul *haul, size_t most)
{
    AUTO(error_clear) struct error err = {0};
    haul->dues = xcalloc(most + 1, sizeof *haul->dues);
    haul->parcels = xcalloc(most + 1, sizeof *haul->parcels);
    while (haul->count < most && !self->session->stopping) {
        struct due *due = &haul->dues[haul->count];
        struct route route;
        enum turn turn = agenda_next(self->session->agenda, due);
        self->exhausted = turn == TURN_NONE;
        if (turn != TURN_DUE)
            break;
        if (!order_route(self->plan, due->task, &due->request, &route, &err))
            session_fail(self->session, &err);
        haul->parcels[haul->count] = (struct parcel){
            due->request, err.what ? 0 : pack_route_key(&route), (uint32_t)haul->count, due};
        haul->count++;
    }
}

static void give_back_rest(struct controller *self, struct haul *haul)
{
    for (size_t i = haul->count; i-- > 0;)
        if (haul->dues[i].n)
            agenda_give_back(self->session->agenda, &haul->dues[i]);
    free(haul->dues);
    free(haul->parcels);
}

static size_t array_size(const struct controller *self)
{
    size_t size = site_limits_array_size(&self->limits);
    return self->array_most ? MIN(size, self->array_most) : size;
}

/* The typical time says little of tasks that were given more, or that have shown they take longer.
 */
static double typical_for_s(const struct controller *self, const struct pack_query *query,
                            const struct parcel *parcels, size_t count)
{
    double seconds = query->typical_s;
    double usual_limit_s = self->ended_limits_s / (double)MAX(self->ended_count, 1);
    if (seconds < 0)
        return seconds;
    if (usual_limit_s > 0)
        seconds *= fmax((double)query->request.time_s / usual_limit_s, 1);
    for (size_t i = 0; i < count; i++) {
        const struct due *due = parcels[i].owner;
        const struct history *history =
            due->n > 1 ? ledger_find(self->plan->ledger, self->plan->def->tasks.items[due->task].id)
                       : NULL;
        if (history && history->last)
            seconds = fmax(seconds, history->last->usage.elapsed_s);
    }
    return seconds;
}

/* Sends the first of `count` parcels as one array. Returns how many went, or 0 to end the pass. */
static size_t send_parcels(struct controller *self, struct pack_query query, struct room *room,
                           const struct parcel *parcels, size_t count, size_t hauled_left)
{
    AUTO(error_clear) struct error err = {0};
    const struct due *sample = parcels[0].owner;
    struct array array = {0};
    if (!room->jobs || !room->slots ||
        !order_route(self->plan, sample->task, &sample->request, &array.route, &err))
        return 0;
    query.max_time_s = order_max_time_s(self->plan, &array.route);
    array.pack_size = MIN(pack_size(&query), count);
    array.request = pack_request(&query, array.pack_size);
    array.patience_s = pack_patience_s(&query, &array.request);
    size_t jobs = (count + array.pack_size - 1) / array.pack_size;
    array.count = (uint32_t)MIN(MIN(jobs, room->jobs), array_size(self));
    array.due_count = MIN(count, array.count * array.pack_size);
    room->jobs -= array.count;
    if (room->slots != SIZE_MAX) {
        size_t share = MAX(MIN(room->slots * array.due_count / hauled_left, array.count), 1);
        array.throttle = share < array.count ? (uint32_t)share : 0;
        room->slots -= share;
    }
    AUTO(ptr_free) struct due *dues = array.dues = xcalloc(array.due_count, sizeof *dues);
    for (size_t i = 0; i < array.due_count; i++) {
        struct due *due = parcels[i].owner;
        dues[i] = *due;
        due->n = 0;
    }
    self->first_fed_s = fmin(self->first_fed_s, self->now_s);
    return send_array(self, &array) ? array.due_count : 0;
}

/* True if all of it went. */
static bool send_haul(struct controller *self, struct haul *haul, struct pack_query query,
                      struct room room)
{
    size_t class_count, left = haul->count;
    double usual_s = query.typical_s;
    AUTO(ptr_free)
    struct request_class *classes = pack_classify(haul->parcels, haul->count, &class_count);
    for (size_t i = 0; i < class_count; i++) {
        query.request = classes[i].request;
        query.typical_s = usual_s;
        query.typical_s =
            typical_for_s(self, &query, haul->parcels + classes[i].first, classes[i].count);
        for (size_t done = 0, sent; done < classes[i].count; done += sent, left -= sent)
            if (!(sent = send_parcels(self, query, &room, haul->parcels + classes[i].first + done,
                                      classes[i].count - done, left)))
                return false;
    }
    return true;
}

/* What the first submission needs. Limits that cannot be read are learned from refusals. */
bool feed_prepare(struct controller *self)
{
    AUTO(error_clear) struct error err = {0};
    if (self->described)
        return true;
    self->described = true;
    if (!self->plan->def->spec->request[RESOURCE_MEM].text && !learns_requests(self->plan) &&
        !self->plan->first_runner)
        session_notice(
            self->session,
            "without --mem, jobs get the site's default memory, which snug cannot raise");
    self->scheduler->ops->describe(self->scheduler, self->plan->def->spec, &self->inventory,
                                   &self->limits, &err);
    error_clear(&err);
    if (shipment_make(&self->shipment, self->plan, self->runner, self->session, &err))
        return true;
    session_fail(self->session, &err);
    return false;
}

static bool has_doubts(const struct controller *self)
{
    for (size_t i = 0; i < self->batch_count; i++)
        if (self->batches[i]->doubt)
            return true;
    return false;
}

/* While jobs are out, what comes due is gathered for a while, so that it makes one array. */
static bool is_time_to_feed(const struct controller *self)
{
    double gap_s = fmin(fmax((self->now_s - self->started_s) / 30, 0.5), MOST_FEED_GAP_S);
    return !self->open_jobs || self->now_s >= self->fed_s + gap_s;
}

/* True if another pass at once may send more. */
static bool feed_once(struct controller *self)
{
    size_t waiting = agenda_left(self->session->agenda);
    struct pack_query query = query_for(self, waiting);
    bool piloting = is_piloting(self, waiting);
    /* Packs by time are sized by each task's limit, which is not known until it is taken. */
    bool blind = query.spec->pack_s > 0 && query.typical_s < 0;
    query.typical_s = piloting ? -1 : query.typical_s;
    size_t size = pack_size(&query);
    struct room room = find_room(self, (waiting + size - 1) / size, piloting);
    size_t most = room.jobs && blind ? waiting : room.jobs * size;
    most = MIN(MIN(most, MAX(waiting, 1)), MAX(MOST_TASKS_AT_ONCE / size, 1) * size);

    struct haul haul = {0};
    uint32_t sizes_before = self->probe_most + self->array_most;
    take(self, &haul, most);
    bool all_sent = !self->session->stopping && send_haul(self, &haul, query, room);
    bool any = haul.count > 0;
    give_back_rest(self, &haul);
    if (any)
        self->fed_s = self->now_s;
    if (self->unsent.batch || self->session->stopping || has_doubts(self))
        return false;
    return (any && all_sent) || self->probe_most + self->array_most != sizes_before;
}

void feed_step(struct controller *self)
{
    self->fed_all = false;
    if (self->unsent.batch && (self->now_s < self->retry_s || !send_again(self)))
        return;
    if (!agenda_left(self->session->agenda)) {
        self->exhausted = self->fed_all = true;
        return;
    }
    if (has_doubts(self) || !is_time_to_feed(self) || !feed_prepare(self))
        return;
    while (feed_once(self))
        session_tick(self->session);
    self->probe_most = 0;
    self->fed_all = !self->unsent.batch && !has_doubts(self);
}
