#include "plan/renamed.h"

#include <inttypes.h>
#include <unistd.h>

#include "input/fileid.h"
#include "input/list.h"
#include "input/stamp.h"
#include "plan/recorded.h"
#include "store/tasks.h"

bool renamed_is_possible(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        AUTO(spec_free) struct spec then = {0};
        recorded_spec(ledger_run_at(ledger, i)->header, &then);
        if (piece_size_is_set(then.chunk) || (!then.table && task_id_is_template(then.id)))
            return true;
    }
    return false;
}

static bool is_same_path(const char *a, const char *b)
{
    if (str_equal(a, b))
        return true;
    AUTO(str_free) char *first = list_file_id(a);
    AUTO(str_free) char *second = list_file_id(b);
    return str_equal(first, second);
}

bool renamed_input_differs(const struct task *task, const struct end *end)
{
    if (!task->input || task->piece || task->kind == TASK_GATHER ||
        str_equal(task->id, task->input))
        return false;
    for (size_t i = 0; i < end->tracking.own.count; i++)
        if (dep_is_input(&end->tracking.own.items[i]))
            return !is_same_path(end->tracking.own.items[i].path, task->input);
    return task->kind == TASK_WORD && end->tracking.named_by && end->stamp.hash &&
           end->stamp.hash != stamp_take(NULL, task).hash;
}

const char *renamed_find_other_member(const struct tasklist *listed, struct batch batch,
                                      const struct end *end)
{
    AUTO(map_free) struct map inputs = {0};
    AUTO(strvec_free) struct strvec paths = {0};
    for (size_t i = 0; i < end->tracking.own.count; i++) {
        if (!dep_is_input(&end->tracking.own.items[i]))
            continue;
        strvec_take(&paths, list_file_id(end->tracking.own.items[i].path));
        map_add(&inputs, paths.items[paths.count - 1], 0);
    }
    for (size_t i = 0; end->tracking.named_by && i < batch.count; i++) {
        const struct task *task = tasklist_find(listed, batch.items[i].id);
        if (!task || !task->input || task->piece || str_equal(task->id, task->input))
            continue;
        AUTO(str_free) char *path = list_file_id(task->input);
        if (map_get(&inputs, path) == MAP_MISSING &&
            (task->kind != TASK_WORD || batch.items[i].stamp.hash != stamp_take(NULL, task).hash))
            return task->input;
    }
    return NULL;
}

/* What a task is, in more and more detail. */
struct task_keys {
    const char *input, *part, *whole; /* its file or word; with its piece; with its --vary values */
    const char *content;              /* the last without the first */
};

struct listed_index {
    struct fileid_base base;
    struct map inputs, parts, wholes; /* to positions in the list */
    struct map new_pieces;            /* by content, those that have never run */
    struct arena arena;
};

static void listed_index_free(struct listed_index *index)
{
    fileid_base_free(&index->base);
    map_free(&index->inputs);
    map_free(&index->parts);
    map_free(&index->wholes);
    map_free(&index->new_pieces);
    arena_free(&index->arena);
}

static struct task_keys keys_of(struct listed_index *index, const struct tasklist *tasks,
                                const struct task *task)
{
    AUTO(str_free) char *path = fileid_normalise(task->input);
    const char *input = task->kind == TASK_WORD ? task->input : fileid_of(&index->base, path);
    struct piece piece = task->piece ? *task->piece : (struct piece){0};
    uint64_t cells = stamp_take(tasks, &(struct task){.cells = task->cells, .kind = TASK_ROW}).hash;
    AUTO(str_free) char *part = str_printf("%u %" PRIx64 " %s", piece.number, piece.hash, input);
    AUTO(str_free) char *whole = str_printf("%" PRIx64 " %s", cells, part);
    struct task_keys keys = {.whole = arena_dup(&index->arena, whole)};
    keys.part = strchr(keys.whole, ' ') + 1;
    keys.input = keys.whole + strlen(whole) - strlen(input);
    keys.content = arena_ndup(&index->arena, whole, (size_t)(keys.input - keys.whole));
    return keys;
}

static void index_listed(struct listed_index *index, const struct ledger *ledger,
                         const struct tasklist *listed)
{
    for (uint32_t i = 0; i < listed->count && listed->items[i].input; i++) {
        struct task_keys keys = keys_of(index, listed, &listed->items[i]);
        const struct history *history = ledger_find(ledger, listed->items[i].id);
        map_add(&index->inputs, keys.input, i);
        map_add(&index->parts, keys.part, i);
        map_add(&index->wholes, keys.whole, i);
        if (listed->items[i].piece && !(history && history->last))
            map_add(&index->new_pieces, keys.content, i);
    }
}

/* NULL if the task still belongs. */
static char *why_replaced(const struct listed_index *index, const struct tasklist *listed,
                          const struct task *old, struct task_keys keys)
{
    uint32_t same = map_get(&index->wholes, keys.whole);
    if (same != MAP_MISSING)
        return str_printf("its id is now '%s'", listed->items[same].id);
    if (map_get(&index->inputs, keys.input) == MAP_MISSING) {
        uint32_t twin = map_get(&index->new_pieces, keys.content);
        bool has_moved = twin != MAP_MISSING && access(old->input, F_OK) != 0;
        return has_moved ? str_printf("its file is now '%s'", listed->items[twin].input) : NULL;
    }
    if (map_get(&index->parts, keys.part) != MAP_MISSING)
        return NULL;
    return str_dup(old->piece ? "its file is no longer cut into this piece"
                              : "its file is now cut into pieces");
}

void renamed_find_replaced(struct ledger *ledger, const struct tasklist *listed,
                           void (*visit)(void *context, const char *id, const char *why),
                           void *context)
{
    AUTO(tasklist_free) struct tasklist recorded = {0};
    AUTO(listed_index_free) struct listed_index index = {.base = fileid_base_here()};
    tasks_load(ledger, &recorded);
    for (const struct task *old = recorded.items; old < recorded.items + recorded.count; old++) {
        if (!old->input || tasklist_find(listed, old->id))
            continue;
        if (!index.inputs.count)
            index_listed(&index, ledger, listed);
        AUTO(str_free)
        char *why = why_replaced(&index, listed, old, keys_of(&index, &recorded, old));
        if (why)
            visit(context, old->id, why);
    }
}
