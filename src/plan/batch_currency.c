#include "plan/batch_currency.h"

#include "store/outputs.h"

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

/* Whether the word is a placeholder and nothing more, as a cell is. A longer word, such as {.}.out,
 * names what the command makes. */
static bool is_one_placeholder(const char *word)
{
    return word && *word == '{' && strchr(word, '}') == word + strlen(word) - 1;
}

bool batch_currency_has_edited(struct ledger *ledger, const struct attempt *attempt)
{
    const struct event *event = ledger_end_record(ledger, attempt);
    const struct dep_list *files = event ? &event->end.tracking.own : NULL;
    for (size_t i = 0; files && i < files->count; i++) {
        const struct dependency *file = &files->items[i];
        bool is_members = dep_is_input(file) || (file->slot && is_one_placeholder(file->word));
        if (file->change == DURING_EDITED || (file->slot && file->change == DURING_REMOVED) ||
            (is_members && file->change >= DURING_CHANGED && file->change <= DURING_ARRIVING))
            return true;
    }
    return event && event->end.tracking.edits;
}

void batch_currency_spread(struct ledger *ledger)
{
    AUTO(map_free) struct map done = {0};
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct attempt *shared = history_outcome(ledger_at(ledger, i));
        struct batch batch = attempt_batch(shared);
        if (batch.count < 2 || shared->unended ||
            map_get(&done, ledger_at(ledger, i)->id) != MAP_MISSING)
            continue;
        struct batch_verdict verdict = judge(ledger, shared);
        bool would_edit_again =
            verdict.currency == STALE_OWN && batch_currency_has_edited(ledger, shared);
        if (would_edit_again) {
            verdict.currency = STALE_NOT_REPEATABLE;
            str_set(&verdict.detail,
                    str_printf(
                        "%s, but its batch edited or removed its inputs, so a redo may not be safe",
                        verdict.detail));
        }
        for (size_t k = 0; k < batch.count; k++) {
            const struct history *member = still_in(ledger, shared, k);
            if (!member)
                continue;
            map_add(&done, member->id, 0);
            if ((member->currency < verdict.currency ||
                 (would_edit_again && member->currency == STALE_OWN)) &&
                member->status != STATUS_WITHDRAWN)
                ledger_set_currency(ledger, member->id, verdict.currency, verdict.detail,
                                    verdict.word);
        }
        free(verdict.detail);
    }
}

static bool was_batched(const struct history *history)
{
    for (const struct attempt *at = history ? history->last : NULL; at; at = at->previous)
        if (at->is_follower)
            return true;
    return false;
}

bool batch_currency_result_moved(const struct ledger *earlier, const struct history *history,
                                 const struct end *end)
{
    struct batch batch = attempt_batch(history->last);
    AUTO(map_free) struct map used = {0};
    for (size_t i = 0; i < MAX(batch.count, 1); i++) {
        const struct history *source = ledger_find(earlier, i ? batch.items[i].id : history->id);
        if (!was_batched(source) || source->status != STATUS_OK)
            continue;
        AUTO(str_free) char *folder = str_printf("%s/out/", ledger_name(earlier));
        const struct dep_list *files = used.count ? &(struct dep_list){0} : &end->tracking.own;
        for (const struct dependency *dep = files->items; dep != files->items + files->count; dep++)
            if (dep->role == ROLE_STAGE && str_starts(dep->path, folder))
                map_add(&used, dep->path + strlen(folder), 0);
        AUTO(place_free) struct place now = outputs_place(earlier, source->id, source->last->n);
        if (used.count && map_get(&used, now.task) == MAP_MISSING)
            return true;
    }
    return false;
}
