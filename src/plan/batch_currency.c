#include "plan/batch_currency.h"

struct batch_verdict {
    enum currency currency;
    char *detail;
    const char *word;
};

/* NULL if the member has gone on to another attempt. */
static const struct history *still_in(const struct ledger *ledger, const struct attempt *shared,
                                      size_t index)
{
    const struct history *member = ledger_find(ledger, attempt_batch(shared).items[index].id);
    const struct attempt *own = history_outcome(member);
    return own && own->n == shared->n && own->origin == shared->origin &&
                   own->offset == shared->offset
               ? member
               : NULL;
}

static struct batch_verdict judge(const struct ledger *ledger, const struct attempt *shared)
{
    struct batch batch = attempt_batch(shared);
    struct batch_verdict worst = {0};
    for (size_t i = 0; i < batch.count && worst.currency < STALE_OWN; i++) {
        const struct history *member = still_in(ledger, shared, i);
        const char *id = batch.items[i].id;
        if (!member || member->status == STATUS_WITHDRAWN) {
            if (shared->status != STATUS_OK)
                continue;
            str_set(&worst.detail,
                    str_printf("'%s' of its batch is %s", id, member ? "withdrawn" : "redone"));
            worst.currency = STALE_OWN;
        } else if (member->currency > MAX(worst.currency, CURRENT_TOUCHED)) {
            const char *detail = replay_currency_detail(member);
            bool is_of_task = str_starts(detail, "it");
            str_set(&worst.detail, is_of_task
                                       ? str_printf("'%s' of its batch is stale: %s", id, detail)
                                       : str_dup(detail));
            worst.currency = MIN(member->currency, STALE_OWN);
            worst.word = replay_written_word(member);
        }
    }
    return worst;
}

void batch_currency_spread(struct ledger *ledger)
{
    AUTO(map_free) struct map done = {0};
    for (size_t i = 0; i < ledger->count; i++) {
        const struct attempt *shared = history_outcome(ledger_at(ledger, i));
        struct batch batch = attempt_batch(shared);
        if (batch.count < 2 || shared->unended ||
            map_get(&done, ledger_at(ledger, i)->id) != MAP_MISSING)
            continue;
        struct batch_verdict verdict = judge(ledger, shared);
        for (size_t k = 0; k < batch.count; k++) {
            const struct history *member = still_in(ledger, shared, k);
            if (!member)
                continue;
            map_add(&done, member->id, 0);
            if (member->currency < verdict.currency && member->status != STATUS_WITHDRAWN)
                ledger_set_currency(ledger, member->id, verdict.currency, verdict.detail,
                                    verdict.word);
        }
        free(verdict.detail);
    }
}
