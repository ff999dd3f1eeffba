#include "plan/withdraw.h"

#include <inttypes.h>

#include "input/list.h"
#include "os/fingerprint.h"
#include "plan/recorded.h"
#include "plan/renamed.h"
#include "store/tasks.h"

struct withdrawal {
    const struct spec *spec;
    const struct tasklist *tasks; /* as they are listed now */
    struct ledger *ledger;
    struct strvec *ids;
    struct arena arena;

    /* While the earlier runs' lists are read, from the newest. */
    struct map seen;
    struct map rows;              /* the ids of today's rows, without their --vary values */
    const char *why;              /* NULL: the list at hand keeps its tasks */
    bool has_read_ids, lacks_ids; /* the stored lists have some that `tasks` lacks */
};

static void withdraw(void *context, const char *id, const char *why)
{
    struct withdrawal *self = context;
    const struct history *history = ledger_find(self->ledger, id);
    if (history && (history->withdrawn || history->currency == CURRENCY_WITHDRAWN))
        return;
    ledger_set_currency(self->ledger, id, CURRENCY_WITHDRAWN, why, NULL);
    strvec_push(self->ids, id);
}

/* The id without what --vary added. An id ends with ",NAME=VALUE" for each --vary, in the order of
 * their names. */
static const char *row_id(struct withdrawal *self, const char *id, const struct settings *vary)
{
    size_t length = strlen(id);
    for (size_t i = 0; i < vary->count; i++) {
        AUTO(str_free) char *part = str_printf(",%s=", vary->items[i].name);
        const char *at = strstr(id, part);
        length = at ? MIN(length, (size_t)(at - id)) : length;
    }
    return id[length] ? arena_ndup(&self->arena, id, length) : id;
}

static void consider(struct withdrawal *self, const char *id, const struct settings *vary)
{
    if (map_get(&self->seen, id) != MAP_MISSING)
        return;
    map_add(&self->seen, arena_dup(&self->arena, id), 0);
    const char *row = row_id(self, id, vary);
    bool row_is_there = tasklist_find(self->tasks, row) || map_get(&self->rows, row) != MAP_MISSING;
    if (self->why && (self->spec->withdraw_unlisted || !row_is_there))
        withdraw(self, id, self->why);
}

static void note_if_unlisted(void *context, const char *id)
{
    struct withdrawal *self = context;
    self->lacks_ids |= !tasklist_find(self->tasks, id);
}

/* A list is read only if some task has left, since that means reading its bases too. */
static void read_list(struct withdrawal *self, const char *digest, const struct settings *vary)
{
    if (!self->has_read_ids)
        tasks_visit_ids(self->ledger, note_if_unlisted, self);
    self->has_read_ids = true;
    if (!self->lacks_ids)
        return;
    AUTO(strvec_free) struct strvec missing = {0};
    tasks_load_missing(self->ledger, digest, self->tasks, &missing);
    for (size_t i = 0; i < missing.count; i++)
        consider(self, missing.items[i], vary);
}

static bool is_same_table(const char *a, const char *b)
{
    if (!a || !b || str_equal(a, "-") || str_starts(a, "/dev/"))
        return false;
    AUTO(str_free) char *first = list_file_id(a);
    AUTO(str_free) char *second = list_file_id(b);
    return str_equal(first, second);
}

static bool takes_all(const struct spec *spec)
{
    return !spec->only.count && spec->shard.count <= 1;
}

/* A task belongs to the last run that listed it. An earlier run of the whole table has already
 * dealt with the lists before its own, and a list like today's has nothing to add. */
static void find_in_lists(struct withdrawal *self)
{
    const struct spec *spec = self->spec;
    const struct tasklist *tasks = self->tasks;
    AUTO(str_free)
    char *gone = spec->table ? str_printf("its row is gone from '%s'", spec->table) : NULL;
    AUTO(str_free) char *today = tasks_digest(tasks);
    AUTO(map_free) struct map digests = {0};
    map_add(&digests, today, 0);
    for (size_t i = 0; spec->vary.count && i < tasks->count; i++)
        map_add(&self->rows, row_id(self, tasks->items[i].id, &spec->vary), 0);
    for (size_t i = ledger_run_count(self->ledger); i--;) {
        const struct writer *run = ledger_run_at(self->ledger, i);
        AUTO(spec_free) struct spec then = {0};
        recorded_spec(run->header, &then);
        bool same_table = is_same_table(spec->table, then.table);
        self->why = spec->withdraw_unlisted ? "it was no longer listed" : same_table ? gone : NULL;
        if (run->header && run->header->tasks &&
            map_add(&digests, run->header->tasks, (uint32_t)i + 1) == i + 1)
            read_list(self, run->header->tasks, &then.vary);
        if (!spec->withdraw_unlisted && same_table && takes_all(&then) && run->header->format > 1 &&
            run->stopped && run->stop != STOPPED_FAILED)
            break;
    }
}

static char *key_of(int64_t size_bytes, int64_t mtime_ns)
{
    return str_printf("%" PRId64 " %" PRId64, size_bytes, mtime_ns);
}

static struct dependency input_of(const struct task *task)
{
    return (struct dependency){task->input, task->kind == TASK_DIR ? ROLE_INPUT_DIR : ROLE_INPUT,
                               .slot = 1};
}

/* Whether its input is missing, and it was not the task that took it away. */
static bool lost_its_input(struct withdrawal *self, struct fingerprinter *fingerprinter,
                           const struct history *history)
{
    const struct event *end = ledger_end_record(self->ledger, history->last);
    struct dependency input = {history->id, ROLE_INPUT_DIR, .slot = 1};
    for (size_t i = 0; end && i < end->end.tracking.own.count; i++)
        if (dep_is_input(&end->end.tracking.own.items[i]) &&
            (attempt_batch(history->last).count < 2 ||
             end->end.tracking.own.items[i].print.hash == history->last->stamp.hash))
            input = end->end.tracking.own.items[i];
    return input.change != DURING_REMOVED && fingerprint_peek(fingerprinter, &input).size_bytes < 0;
}

/* A file that was an input when the other was, too, is its twin and not its new name. */
static bool was_alive_beside(const struct history *listed, const struct history *unlisted,
                             const struct fingerprint *now)
{
    return listed && listed->last && !listed->withdrawn &&
           listed->last->stamp.mtime_ns == now->mtime_ns &&
           listed->last->origin->run_number <= unlisted->last->origin->run_number;
}

/* The histories of unlisted tasks, chained by the size and timestamp that their input had. */
struct unlisted_inputs {
    struct map first;
    uint32_t *next;
};

static void index_unlisted(struct withdrawal *self, struct unlisted_inputs *index)
{
    for (uint32_t i = 0; i < ledger_count(self->ledger); i++) {
        const struct history *history = ledger_at(self->ledger, i);
        if (!history->last || !history->last->stamp.mtime_ns ||
            history->status == STATUS_WITHDRAWN || tasklist_find(self->tasks, history->id))
            continue;
        AUTO(str_free)
        char *key = key_of(history->last->stamp.size_bytes, history->last->stamp.mtime_ns);
        uint32_t first = map_add(&index->first, arena_dup(&self->arena, key), i);
        index->next[i] = first == i ? MAP_MISSING : index->next[first];
        if (first != i)
            index->next[first] = i;
    }
}

/* A renamed file keeps its size, timestamp and content. */
static void find_renamed(struct withdrawal *self, struct fingerprinter *fingerprinter)
{
    const struct tasklist *tasks = self->tasks;
    AUTO(ptr_free) uint32_t *next = xcalloc(ledger_count(self->ledger) + 1, sizeof *next);
    struct unlisted_inputs unlisted = {.next = next};
    index_unlisted(self, &unlisted);
    for (size_t t = 0; unlisted.first.count && t < tasks->count && tasks->items[t].input; t++) {
        const struct task *task = &tasks->items[t];
        struct dependency input = input_of(task);
        struct fingerprint now =
            task->kind == TASK_FILE
                ? (struct fingerprint){task->size_bytes, .mtime_ns = task->mtime_ns}
                : fingerprint_peek(fingerprinter, &input);
        AUTO(str_free) char *key = key_of(now.size_bytes, now.mtime_ns);
        for (uint32_t i = map_get(&unlisted.first, key); i != MAP_MISSING; i = next[i]) {
            const struct history *old = ledger_at(self->ledger, i);
            if (!was_alive_beside(ledger_find(self->ledger, task->id), old, &now) &&
                lost_its_input(self, fingerprinter, old) &&
                fingerprint_take(fingerprinter, &input, NULL).hash == old->last->stamp.hash) {
                AUTO(str_free) char *why = str_printf("its file is now '%s'", task->input);
                withdraw(self, old->id, why);
            }
        }
    }
    map_free(&unlisted.first);
}

static void withdrawal_free(struct withdrawal *self)
{
    map_free(&self->seen);
    map_free(&self->rows);
    arena_free(&self->arena);
}

static void relist(const struct tasklist *tasks, struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_count(ledger); i++)
        if (ledger_at(ledger, i)->withdrawn && tasklist_find(tasks, ledger_at(ledger, i)->id))
            ledger_set_listed(ledger, ledger_at(ledger, i)->id);
}

void withdraw_gone_rows(const struct spec *spec, const struct tasklist *rows, struct ledger *ledger)
{
    struct spec of_table = {.table = spec->table, .vary = spec->vary};
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(withdrawal_free) struct withdrawal self = {&of_table, rows, ledger, .ids = &ids};
    relist(rows, ledger);
    find_in_lists(&self);
}

void withdraw_find(const struct job_def *def, struct ledger *ledger, struct strvec *ids)
{
    relist(&def->tasks, ledger);
    if (!takes_all(def->spec) || !ledger_latest(ledger))
        return;
    AUTO(withdrawal_free) struct withdrawal self = {def->spec, &def->tasks, ledger, .ids = ids};
    for (size_t i = 0; def->gather && i < ledger_count(ledger); i++)
        if (!tasklist_find(&def->tasks, ledger_at(ledger, i)->id))
            withdraw(&self, ledger_at(ledger, i)->id, "it has no member left");
    if (def->spec->table || def->spec->withdraw_unlisted)
        find_in_lists(&self);
    if (!def->spec->table &&
        (piece_size_is_set(def->spec->chunk) || def->spec->id || renamed_is_possible(ledger)))
        renamed_find_replaced(ledger, &def->tasks, withdraw, &self);
    struct fingerprinter *fingerprinter = fingerprinter_new(".", ledger_dir(ledger), true);
    if (!def->spec->table)
        find_renamed(&self, fingerprinter);
    fingerprinter_free(fingerprinter);
}
