#include "plan/piece_check.h"

#include <unistd.h>

#include "input/cuts.h"
#include "os/file.h"
#include "store/tasks.h"

/* What is known of one input's pieces now. */
struct current_input {
    const char *path;
    struct piece_size cut_by;
    uint64_t *hashes; /* by number, from 1 */
    size_t count;
    bool is_known;  /* else its pieces stand as they were recorded */
    bool is_broken; /* it is there, but can no longer be cut */
};

struct piece_check {
    const struct tasklist *listed;
    struct tasklist recorded, latest;
    struct current_input *inputs;
    size_t input_count;
    struct map by_path;
};

/* A list has each input's pieces in order, and whole. */
static void add_inputs(struct piece_check *check, const struct tasklist *tasks, bool is_one_list)
{
    size_t known_before = check->input_count;
    for (size_t i = 0; i < tasks->count; i++) {
        const struct piece *piece = tasks->items[i].piece;
        if (!piece || (!is_one_list && piece->number > 1))
            continue;
        uint32_t at = map_add(&check->by_path, tasks->items[i].input, (uint32_t)check->input_count);
        if (at == check->input_count)
            *ARRAY_PUSH(check->inputs, check->input_count) = (struct current_input){
                tasks->items[i].input, piece->cut_by, .is_known = is_one_list};
        struct current_input *input = &check->inputs[at];
        if (is_one_list && at >= known_before && piece->number == input->count + 1)
            *ARRAY_PUSH(input->hashes, input->count) = piece->hash;
    }
}

static void cut_again(struct current_input *input, struct cuts *cuts, const char *columns,
                      const char *work_dir)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *whole_path = path_join(work_dir, input->path);
    if (access(whole_path, R_OK) != 0)
        return;
    const struct cut *cut = cuts_get(
        cuts, input->path, &(struct cutter_options){input->cut_by, .columns = columns}, &ignored);
    free(input->hashes);
    *input = (struct current_input){input->path, .is_known = cut != NULL, .is_broken = !cut};
    for (size_t i = 0; cut && i < cut->count; i++)
        *ARRAY_PUSH(input->hashes, input->count) = cut->pieces[i].hash;
}

struct piece_check *piece_check_open(struct ledger *ledger, const struct spec *spec,
                                     const struct tasklist *listed, const char *work_dir)
{
    struct piece_check *check = xcalloc(1, sizeof *check);
    check->listed = listed;
    if (listed)
        add_inputs(check, listed, true);
    size_t fresh_count = check->input_count;
    if (!listed)
        tasks_load_list(ledger, ledger_latest(ledger)->tasks, &check->latest);
    tasks_load(ledger, &check->recorded);
    add_inputs(check, &check->latest, true);
    add_inputs(check, &check->recorded, false);
    if (fresh_count == check->input_count)
        return check;

    AUTO(str_free) char *cache = path_join(rundir_root(ledger_rundir(ledger)), CUTS_CACHE_NAME);
    struct cuts *cuts = cuts_open(cache, work_dir);
    for (size_t i = fresh_count; i < check->input_count; i++)
        cut_again(&check->inputs[i], cuts, spec->table_columns, work_dir);
    cuts_close(cuts);
    return check;
}

void piece_check_close(struct piece_check *check)
{
    if (!check)
        return;
    for (size_t i = 0; i < check->input_count; i++)
        free(check->inputs[i].hashes);
    free(check->inputs);
    map_free(&check->by_path);
    tasklist_free(&check->recorded);
    tasklist_free(&check->latest);
    free(check);
}

/* NULL unless the task is a piece. */
static const struct current_input *input_of(const struct piece_check *check,
                                            const struct task *task)
{
    uint32_t at = task && task->piece ? map_get(&check->by_path, task->input) : MAP_MISSING;
    return at == MAP_MISSING ? NULL : &check->inputs[at];
}

static const struct task *find_listed(const struct piece_check *check, const char *id)
{
    return check->listed ? tasklist_find(check->listed, id) : NULL;
}

void piece_check_withdraw(const struct piece_check *check, struct ledger *ledger)
{
    for (size_t i = 0; i < check->recorded.count; i++) {
        const struct task *task = &check->recorded.items[i];
        const struct current_input *input = input_of(check, task);
        const struct history *history = ledger_find(ledger, task->id);
        if (input && input->is_known && task->piece->number > input->count &&
            !find_listed(check, task->id) && !(history && history->status == STATUS_WITHDRAWN))
            ledger_set_currency(ledger, task->id, CURRENCY_WITHDRAWN,
                                "its file is no longer cut into this piece", NULL);
    }
}

bool piece_check_differs(const struct piece_check *check, const struct history *history)
{
    const struct task *listed = find_listed(check, history->id);
    const struct task *task = listed ?: tasklist_find(&check->recorded, history->id);
    const struct current_input *input = input_of(check, task);
    uint64_t then = history->last->stamp.hash;
    if (!input || !then)
        return false;
    if (input->is_known && task->piece->number <= input->count)
        return then != input->hashes[task->piece->number - 1];
    return input->is_broken || then != task->piece->hash;
}
