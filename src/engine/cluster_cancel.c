/* Ends a campaign's jobs. An id is trusted only while the scheduler lists it under our name. */
#include "engine/cluster.h"
#include "engine/controller.h"
#include "store/claim.h"

/* Adds the ids of the live jobs that the ledger names: whole arrays, and with `elements` each
 * element too. */
static bool list_ours(struct scheduler *scheduler, const struct ledger *ledger, bool elements,
                      struct strvec *ids, struct error *err)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(map_free) struct map names = {0};
    AUTO(map_free) struct map seen = {0};
    if (!scheduler->ops->list(scheduler, &rows, err))
        return false;
    for (size_t i = 0; i < ledger->submission_count; i++)
        map_add(&names, ledger->submissions[i]->submit.name, 0);
    for (uint32_t i = 0; i < rows.count; i++) {
        const struct job_row *row = &rows.items[i];
        if (row->phase == JOB_ENDED || !row->name || map_get(&names, row->name) == MAP_MISSING)
            continue;
        if (map_add(&seen, row->id, i) == i)
            strvec_push(ids, row->id);
        if (elements && row->index != NO_INDEX)
            strvec_take(ids, scheduler->ops->join_id(row->id, row->index));
    }
    return true;
}

bool cluster_cancel_listed(struct scheduler *scheduler, const struct ledger *ledger,
                           const struct strvec *ids, struct error *err)
{
    AUTO(strvec_free) struct strvec ours = {0};
    AUTO(strvec_free) struct strvec chosen = {0};
    AUTO(map_free) struct map wanted = {0};
    if (!list_ours(scheduler, ledger, true, &ours, err))
        return false;
    for (size_t i = 0; i < ids->count; i++)
        map_add(&wanted, ids->items[i], 0);
    for (size_t i = 0; i < ours.count; i++)
        if (map_get(&wanted, ours.items[i]) != MAP_MISSING)
            strvec_push(&chosen, ours.items[i]);
    return scheduler->ops->cancel(scheduler, &chosen, err);
}

static bool cancel_pack(struct ledger *ledger, const struct pack *pack, struct error *err)
{
    const struct origin *origin = &pack->writer.origin;
    if (!pack->begun && !claim_revoke_job(ledger, origin->run_number, origin->job, true, err))
        return false;
    return pack->revoked || claim_ask_cancel(ledger, &pack->writer, err);
}

static bool cancel_all(const char *on, const struct ledger *ledger, struct strvec *ids,
                       struct error *err)
{
    struct scheduler scheduler;
    return scheduler_open(&scheduler, on, err) && list_ours(&scheduler, ledger, false, ids, err) &&
           scheduler.ops->cancel(&scheduler, ids, err);
}

static bool cancel_on(const char *on, const struct ledger *ledger, struct error *err)
{
    AUTO(strvec_free) struct strvec ids = {0};
    if (cancel_all(on, ledger, &ids, err))
        return true;
    error_note(err, "the tasks are cancelled all the same: running jobs end by themselves, and "
                    "queued ones will do nothing");
    error_hint(err, "once the scheduler answers, 'snug cancel' takes them off its queue");
    return false;
}

bool cluster_cancel(struct ledger *ledger, struct error *err)
{
    AUTO(strvec_free) struct strvec used = {0};
    /* Last first, so that the follow-up of a detached run is revoked before it can start. */
    for (size_t i = ledger->pack_count; i-- > 0;) {
        const struct pack *pack = ledger->packs[i];
        if (!pack_is_open(pack))
            continue;
        if (!cancel_pack(ledger, pack, err))
            return false;
        const char *on = pack->submission ? pack->submission->submit.on : NULL;
        if (on && !strvec_has(&used, on))
            strvec_push(&used, on);
    }
    for (size_t i = 0; i < used.count; i++)
        if (!cancel_on(used.items[i], ledger, err))
            return false;
    return true;
}

size_t cluster_clear_revoked(const struct ledger *ledger)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(error_clear) struct error ignored = {0};
    for (size_t i = ledger->pack_count; i-- > 0;) {
        const struct pack *pack = ledger->packs[i];
        if (pack->revoked && pack->submission)
            return cancel_all(pack->submission->submit.on, ledger, &ids, &ignored) ? ids.count : 0;
    }
    return 0;
}
