/* From an array to a recorded, submitted order. */
#include <ctype.h>
#include <math.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/show.h"
#include "engine/cluster.h"
#include "engine/controller.h"
#include "scheduler/placement.h"
#include "store/private_files.h"

enum { NAME_LETTERS = 24, MOST_RETRY_WAIT_S = 60, LEARNED_ROOM_S = 300 };

bool order_route(const struct plan *plan, uint32_t task, const struct request *request,
                 struct route *route, struct error *err)
{
    struct routing routing = {.site = plan->def->site,
                              .reserve = plan->def->reserve,
                              .max_vram_bytes = MAX(plan->def->caps.vram_bytes, 0)};
    if (plan->def->spec->spill.text) {
        AUTO(sizing_free) struct sizing sizing = {0};
        struct sizer_query query = {.task = &plan->def->tasks.items[task],
                                    .facts = &plan->def->facts,
                                    .request = request,
                                    .predict_device = true};
        if (!sizer_evaluate(plan->def->sizer, &query, &sizing, err))
            return false;
        routing = sizing.routing;
    }
    /* With --infeasible run, it is tried on the tier that comes nearest. */
    if (!route_find(&routing, request, route))
        route->tiers[route->tier_count++] = route->nearest;
    return true;
}

int64_t order_max_time_s(const struct plan *plan, const struct route *route)
{
    const struct site *site = plan->def->site;
    uint8_t first = route->tiers[0];
    int64_t least_s = 0;
    for (size_t i = 0; i < route->tier_count; i++) {
        int64_t most_s = site->tiers[route->tiers[i]].max_time_s;
        first = MIN(first, route->tiers[i]);
        least_s = most_s > 0 && (least_s == 0 || most_s < least_s) ? most_s : least_s;
    }
    return site->discovered ? site->tiers[first].max_time_s : least_s;
}

void order_make(struct order_parts *parts, const struct plan *plan, const struct shipment *shipment,
                uint32_t runner, const struct submit *submit)
{
    strvec_push(&parts->command, shipment->program);
    strvec_push(&parts->command, "_job");
    strvec_push(&parts->command, plan->def->spec->dir);
    strvec_push(&parts->command, plan->def->spec->name);
    strvec_take(&parts->command, str_printf("%u", runner));
    strvec_take(&parts->command, str_printf("%u", submit->first));
    parts->log_stem = job_file_log_stem(plan->ledger, runner, submit->first);
    parts->order = (struct job_spec){
        .name = submit->name,
        .count = submit->count,
        .throttle = submit->throttle,
        .request = submit->request,
        .spec = plan->def->spec,
        .setup = shipment->setup,
        .command = &parts->command,
        .cwd = shipment->cwd,
        .log_stem = parts->log_stem,
    };
}

void order_parts_free(struct order_parts *parts)
{
    strvec_free(&parts->command);
    free(parts->log_stem);
}

char *order_name(const char *plan, uint32_t runner, uint32_t first)
{
    double seed[] = {clock_wall_s(), clock_now_s(), getpid()};
    struct strbuf name = {0};
    strbuf_puts(&name, "snug.");
    for (size_t i = 0; plan[i] && i < NAME_LETTERS; i++)
        strbuf_putc(&name, isalnum((unsigned char)plan[i]) ? plan[i] : '-');
    strbuf_printf(&name, ".%u.%u.%08x", runner, first, (uint32_t)XXH3_64bits(seed, sizeof seed));
    return strbuf_take(&name);
}

struct placement_query order_placement_query(const struct plan *plan, const struct route *route,
                                             const struct request *request)
{
    return (struct placement_query){.spec = plan->def->spec,
                                    .site = plan->def->site,
                                    .tiers = route->tiers,
                                    .tier_count = route->tier_count,
                                    .request = *request,
                                    .discovered = plan->def->site->discovered};
}

static size_t pack_length(const struct array *array, uint32_t index)
{
    return MIN(array->pack_size, array->due_count - index * array->pack_size);
}

static bool keep_packs(struct controller *self, const struct array *array, uint32_t first)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(strbuf_free) struct strbuf packs = {0};
    for (uint32_t i = 0; !array->lines && i < array->count; i++)
        job_file_add_pack(&packs, self->plan, self->shipment.runner, array->patience_s,
                          array->dues + i * array->pack_size, pack_length(array, i));
    const struct strbuf *text = array->lines ? array->lines : &packs;
    AUTO(str_free) char *name = job_file_packs_name(self->runner, first);
    if (private_file_write(self->plan->ledger->rundir, name, text->data, text->length, false, &err))
        return true;
    session_fail(self->session, &err);
    return false;
}

static bool record_pack(struct controller *self, const struct array *array, uint32_t first,
                        uint32_t index)
{
    size_t count = pack_length(array, index);
    AUTO(ptr_free) struct packed *tasks = xcalloc(count + 1, sizeof *tasks);
    for (size_t i = 0; i < count; i++) {
        const struct due *due = &array->dues[index * array->pack_size + i];
        tasks[i] =
            (struct packed){self->plan->def->tasks.items[due->task].id, due->n, due->request};
    }
    return session_record(
        self->session, &(struct event){.kind = EVENT_PACK, .pack = {first + index, tasks, count}});
}

/* The intent is on the disk before the scheduler hears of it. */
static struct batch *record_array(struct controller *self, const struct array *array,
                                  const char *tier)
{
    AUTO(error_clear) struct error err = {0};
    uint32_t first = self->next_job;
    AUTO(str_free) char *name = order_name(self->plan->def->spec->name, self->runner, first);
    struct event event = {.kind = EVENT_SUBMIT,
                          .submit = {.first = first,
                                     .count = array->count,
                                     .throttle = array->throttle,
                                     .name = name,
                                     .on = self->scheduler->ops->name,
                                     .request = array->request,
                                     .tier = tier}};
    self->next_job += array->count;
    if (!keep_packs(self, array, first) || !session_record(self->session, &event))
        return NULL;
    for (uint32_t i = 0; i < array->count; i++)
        if (!record_pack(self, array, first, i))
            return NULL;
    if (!journal_sync(self->session->journal, &err)) {
        session_fail(self->session, &err);
        return NULL;
    }
    struct batch *batch =
        batch_add(self, ledger_pack(self->plan->ledger, self->runner, first)->submission);
    for (uint32_t i = 0; i < array->count; i++) {
        struct job *job = batch_open_job(self, batch, i);
        for (size_t k = 0; k < job->pack->count; k++) {
            job->dues[k] = array->dues[i * array->pack_size + k];
            agenda_mark(self->session->agenda, &job->dues[k], STATUS_QUEUED);
        }
    }
    return batch;
}

void unsent_free(struct unsent *unsent)
{
    placement_free(&unsent->placement);
    strvec_free(&unsent->after);
    *unsent = (struct unsent){0};
}

/* The scheduler said that there is no such job. Without its file it could do nothing anyway. */
static void abandon(struct controller *self, bool for_good, const struct error *err)
{
    struct batch *batch = self->unsent.batch;
    AUTO(str_free) char *name = job_file_packs_name(self->runner, batch->record->submit.first);
    AUTO(str_free) char *path = private_file_path(self->plan->ledger->rundir, name);
    const char *said = for_good && err->notes ? err->notes : err->what;
    AUTO(str_free) char *why = str_printf("not submitted: %.*s", (int)strcspn(said, "\n"), said);
    unlink(path);
    for (uint32_t i = batch->record->submit.count; i-- > 0;) {
        if (for_good)
            retire_as_infeasible(self, &batch->jobs[i], why);
        else
            retire_job(self, &batch->jobs[i], JOB_NO_OUTCOME, why);
    }
    unsent_free(&self->unsent);
}

static void wait_to_retry(struct controller *self, const char *trouble, const struct error *err)
{
    self->retry_wait_s = fmin(fmax(self->retry_wait_s * 2, 0.5), MOST_RETRY_WAIT_S);
    self->retry_s = self->now_s + self->retry_wait_s;
    const char *said = err->notes ? err->notes : err->what;
    if (self->trouble != trouble)
        session_notice(self->session, "%s %s (%.*s)", self->scheduler->ops->title, trouble,
                       (int)strcspn(said, "\n"), said);
    self->trouble = trouble;
}

/* An array is refused whole, so smaller ones are tried until not even one job fits. */
static void on_full(struct controller *self, uint32_t count, const struct error *err)
{
    if (count > 1) {
        self->probe_most = count / 2;
        abandon(self, false, err);
        return;
    }
    self->probe_most = 0;
    self->learned_room = (uint32_t)MAX(self->open_jobs - 1, 1);
    self->learned_until_s = self->now_s + LEARNED_ROOM_S;
    wait_to_retry(self, "takes no more jobs for now; the rest follow as room appears", err);
}

static void on_refused(struct controller *self, struct error *err)
{
    const struct submit *submit = &self->unsent.batch->record->submit;
    bool first = self->open_jobs == submit->count && !self->session->progress.ended;
    bool avoiding = self->avoid.count && !self->must_not_avoid;
    bool was_a_gamble = self->unsent.is_gamble && !avoiding;
    abandon(self, was_a_gamble, err);
    if (was_a_gamble)
        return;
    /* The user's own options may leave only the nodes that we avoid. */
    if (avoiding) {
        self->must_not_avoid = true;
        return;
    }
    error_write_what(err, "%s refused a job", self->scheduler->ops->title);
    error_hint(err, "'snug plan --script' with the same options shows what was submitted");
    session_fail(self->session, err);
    self->session->refused = first;
}

bool send_again(struct controller *self)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(order_parts_free) struct order_parts parts = {0};
    AUTO(str_free) char *id = NULL;
    struct batch *batch = self->unsent.batch;
    uint32_t count = batch->record->submit.count;
    order_make(&parts, self->plan, &self->shipment, self->runner, &batch->record->submit);
    parts.order.placement = &self->unsent.placement;
    parts.order.after = &self->unsent.after;
    batch->submitted_s = self->now_s;
    switch (self->scheduler->ops->submit(self->scheduler, &parts.order, &id, &err)) {
    case SUBMIT_ACCEPTED:
        batch_accept(self, batch, id);
        unsent_free(&self->unsent);
        self->retry_wait_s = 0;
        return true;
    case SUBMIT_FULL:
        on_full(self, count, &err);
        break;
    case SUBMIT_DOWN:
        wait_to_retry(self, "does not answer; snug keeps trying", &err);
        break;
    case SUBMIT_TOO_LONG:
        self->array_most = count / 2;
        (count > 1 ? abandon(self, false, &err) : on_refused(self, &err));
        break;
    case SUBMIT_REFUSED:
        on_refused(self, &err);
        break;
    case SUBMIT_UNCERTAIN:
        session_notice(self->session, "%s, so snug is finding out whether the job exists",
                       err.what);
        batch->submitted_s = NAN; /* the call may have taken long: the next step tells the time */
        batch->doubt = xmalloc(sizeof err);
        *batch->doubt = err;
        err = (struct error){0};
        unsent_free(&self->unsent);
        self->urgent = true;
        break;
    }
    return false;
}

static bool fits_a_tier(const struct plan *plan, const struct due *due)
{
    AUTO(error_clear) struct error ignored = {0};
    struct sizer_query query = {.task = &plan->def->tasks.items[due->task],
                                .facts = &plan->def->facts,
                                .request = &due->request};
    struct planned planned;
    return plan->def->spec->infeasible != INFEASIBLE_RUN ||
           !sizer_plan(plan->def->sizer, &query, &planned, &ignored) || planned.feasible;
}

bool send_array(struct controller *self, struct array *array)
{
    struct placement_query query =
        order_placement_query(self->plan, &array->route, &array->request);
    query.inventory = &self->inventory;
    query.avoid = self->must_not_avoid ? NULL : &self->avoid;
    query.turn = self->next_job;
    size_t tier = placement_make(&query, &self->unsent.placement);
    self->unsent.is_gamble = array->due_count && !fits_a_tier(self->plan, array->dues);
    if (array->after)
        strvec_extend(&self->unsent.after, array->after);
    self->unsent.batch = record_array(self, array, self->plan->def->site->tiers[tier].name);
    if (self->unsent.batch)
        return send_again(self);
    unsent_free(&self->unsent);
    for (size_t i = array->due_count; i-- > 0;)
        agenda_give_back(self->session->agenda, &array->dues[i]);
    return false;
}
