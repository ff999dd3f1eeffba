/* --detach: leaves the rest of the run to a small job that starts when the present ones end.
 * That job is recorded like any other, with an empty pack, so it too runs at most once. */
#include "base/show.h"
#include "engine/agenda_state.h"
#include "engine/controller.h"
#include "store/claim.h"

#define ROUND_BASE_BYTES (192 * MIB)
#define ROUND_TASK_BYTES KIB
enum { ROUND_S = 900, MOST_DEPENDENCIES = 200 };

static bool is_round(const struct pack *pack)
{
    return pack && pack->submission && pack->count == 0;
}

void detach_take_over(struct controller *self)
{
    struct ledger *ledger = self->plan->ledger;
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; i < ledger->pack_count; i++) {
        const struct pack *pack = ledger->packs[i];
        const struct origin *origin = &pack->writer.origin;
        if (!is_round(pack) || !pack_is_open(pack) || pack->begun)
            continue;
        bool ours = false;
        for (size_t k = 0; k < ledger->runner_count; k++)
            ours |= ledger->runners[k]->origin.run_number == origin->run_number &&
                    ledger->runners[k]->header &&
                    shard_overlaps(ledger->runners[k]->header->shard, self->plan->def->spec->shard);
        if (ours && claim_revoke_job(ledger, origin->run_number, origin->job, false, &err) &&
            pack->revoked && pack->submission->job_id)
            strvec_push(&ids, pack->submission->job_id);
    }
    error_clear(&err);
    if (ids.count)
        cluster_cancel_listed(self->scheduler, ledger, &ids, &err);
}

/* What the next round is to do with each task: exactly what this one would have. */
static uint8_t *make_choices(struct controller *self)
{
    const struct plan *plan = self->plan;
    uint8_t *choices = xcalloc(plan->def->tasks.count + 1, 1);
    for (size_t i = 0; i < plan->def->tasks.count; i++) {
        const struct history *history = ledger_find(plan->ledger, plan->def->tasks.items[i].id);
        bool ok = history && history->status == STATUS_OK;
        choices[i] = plan->choices[i] == CHOICE_NOT_OURS || plan->choices[i] == CHOICE_WAIT
                         ? plan->choices[i]
                     : self->session->agenda->tasks[i].status == STATUS_PENDING ? CHOICE_RUN
                     : ok                                                       ? CHOICE_KEEP_OK
                          : CHOICE_KEEP_FAILED;
    }
    for (size_t i = 0; i < self->batch_count; i++)
        for (uint32_t k = 0; k < self->batches[i]->record->submit.count; k++) {
            const struct job *job = &self->batches[i]->jobs[k];
            for (size_t seat = 0; job->stage != STAGE_DONE && seat < job->pack->count; seat++)
                if (job->dues[seat].n)
                    choices[job->dues[seat].task] = CHOICE_ADOPT;
        }
    return choices;
}

/* On the tier that holds a small job, with as much of the wanted time and memory as it has. */
static void size_round(const struct plan *plan, struct array *array)
{
    struct routing routing = {.site = plan->def->site};
    struct request least = {.cpus = 1};
    if (!route_find(&routing, &least, &array->route))
        array->route.tiers[array->route.tier_count++] = array->route.nearest;
    int64_t most_s = order_max_time_s(plan, &array->route);
    int64_t mem_bytes = ROUND_BASE_BYTES + (int64_t)plan->def->tasks.count * ROUND_TASK_BYTES;
    array->request = (struct request){
        .cpus = 1,
        .mem_bytes = MIN(mem_bytes, route_largest(&routing, &least, RESOURCE_MEM)),
        .time_s = most_s ? MIN(most_s, ROUND_S) : ROUND_S,
    };
}

/* The arrays that the scheduler still has. False while some are unaccounted for: a dependency on
 * a job that PBS has forgotten would end the follow-up unrun. */
static bool find_dependencies(const struct controller *self, struct strvec *ids)
{
    for (size_t i = 0; i < self->batch_count; i++) {
        const struct batch *batch = self->batches[i];
        bool live = false;
        for (uint32_t k = 0; k < batch->record->submit.count; k++)
            live |= batch->jobs[k].stage == STAGE_LIVE;
        if (!batch->record->job_id || (batch->record->run_number != self->runner && !self->listing))
            return false;
        if (live && ids->count < MOST_DEPENDENCIES)
            strvec_push(ids, batch->record->job_id);
    }
    return ids->count > 0;
}

static struct batch *find_round(const struct controller *self)
{
    for (size_t i = 0; i < self->batch_count; i++)
        if (is_round(self->batches[i]->record->packs[0]))
            return self->batches[i];
    return NULL;
}

/* A follow-up behind a job that can never start would wait for ever too, and tell nobody. */
static bool has_seen_them_queued(struct controller *self)
{
    bool seen = self->asked_s > self->fed_s;
    for (size_t i = 0; i < self->batch_count && self->listed_s >= self->asked_s; i++)
        for (uint32_t k = 0; k < self->batches[i]->record->submit.count; k++)
            seen &= self->batches[i]->jobs[k].stage != STAGE_LIVE ||
                    self->batches[i]->jobs[k].stuck_listings != 1;
    self->urgent |= !seen;
    return seen;
}

static void send_round(struct controller *self)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(strvec_free) struct strvec after = {0};
    AUTO(strbuf_free) struct strbuf line = {0};
    const struct plan *plan = self->plan;
    if (!self->fed_all || !has_seen_them_queued(self) || !find_dependencies(self, &after) ||
        !feed_prepare(self))
        return;
    if (!plan->first_runner && !self->tasks_kept &&
        !job_file_keep_tasks(self->session, &plan->def->tasks, &err)) {
        session_fail(self->session, &err);
        return;
    }
    self->tasks_kept = true;
    AUTO(ptr_free) uint8_t *choices = make_choices(self);
    job_file_add_round(&line, self->shipment.runner, choices, plan->def->tasks.count);
    struct array array = {.count = 1, .lines = &line, .after = &after};
    size_round(plan, &array);
    send_array(self, &array);
}

/* PBS accepts a dependency on a job that it has just forgotten, and then ends the dependent unrun.
 */
static bool is_queued(struct controller *self, const struct batch *round)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error err = {0};
    if (!round->record->job_id || !self->scheduler->ops->drops_late_dependents ||
        !self->scheduler->ops->list(self->scheduler, &rows, &err))
        return round->record->job_id != NULL;
    for (size_t i = 0; i < rows.count; i++)
        if (rows.items[i].phase != JOB_ENDED &&
            str_equal(rows.items[i].name, round->record->submit.name))
            return true;
    return false;
}

/* The follow-up's orders are true only while nothing else changes, so it gets one try: if that
 * fails, it is revoked, the run goes on from here, and another is made later. */
void detach_step(struct controller *self)
{
    if (self->now_s < self->detach_s)
        return;
    send_round(self);
    struct batch *round = find_round(self);
    if (!round)
        return;
    if (round->open && !is_queued(self, round) && revoke_job(self, &round->jobs[0], false)) {
        retire_job(self, &round->jobs[0], JOB_NO_OUTCOME, "the scheduler did not take it");
        self->detach_s = self->now_s + MAX(self->retry_wait_s, 2);
        return;
    }
    if (!round->open)
        return;
    AUTO(str_free)
    char *why =
        str_printf("detached: job %s goes on when the present jobs have ended",
                   round->record->job_id ? round->record->job_id : round->record->submit.name);
    session_stop(self->session, STOPPED_DETACHED, why);
}
