#include "plan/row_check.h"

#include <pthread.h>

#include "input/stamp.h"
#include "store/task_file.h"

/* Which of today's columns one run's table had. */
struct run_columns {
    uint32_t run_number;
    bool *had;
};

struct row_check {
    const struct ledger *ledger;
    const struct tasklist *rows;
    bool takes_whole_row;

    pthread_mutex_t lock; /* guards what follows */
    struct run_columns *runs;
    size_t run_count;
    struct arena arena;
};

bool row_is_taken_whole(const struct spec *spec)
{
    bool takes = spec->worker || spec->python;
    for (size_t i = 0; i < spec->command.count; i++)
        takes |= strstr(spec->command.items[i], "{row}") != NULL;
    for (size_t i = 0; i < spec->env.count; i++)
        takes |= strstr(spec->env.items[i].text ?: "", "{row}") != NULL;
    return takes;
}

struct row_check *row_check_open(const struct ledger *ledger, const struct spec *spec,
                                 const struct tasklist *rows)
{
    struct row_check *check = xmalloc(sizeof *check);
    *check = (struct row_check){ledger, rows, row_is_taken_whole(spec),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    return check;
}

void row_check_close(struct row_check *check)
{
    free(check->runs);
    arena_free(&check->arena);
    free(check);
}

static bool *read_columns(struct row_check *check, uint32_t run_number)
{
    const struct strvec *now = &check->rows->columns;
    const struct header *header = ledger_header(check->ledger, run_number);
    bool *had = arena_alloc(&check->arena, now->count);
    struct task_file_head head = {0};
    if (header && task_file_is_digest(header->tasks))
        task_file_read_head(check->ledger, header->tasks, &head, &check->arena);
    for (size_t i = 0; i < head.columns.count; i++) {
        int at = task_find_column(now, head.columns.items[i]);
        if (at >= 0)
            had[at] = true;
    }
    return had;
}

static const bool *columns_of(struct row_check *check, uint32_t run_number)
{
    const bool *had = NULL;
    pthread_mutex_lock(&check->lock);
    for (size_t i = 0; i < check->run_count; i++)
        had = check->runs[i].run_number == run_number ? check->runs[i].had : had;
    if (!had) {
        struct run_columns run = {run_number, read_columns(check, run_number)};
        *ARRAY_PUSH(check->runs, check->run_count) = run;
        had = run.had;
    }
    pthread_mutex_unlock(&check->lock);
    return had;
}

/* An empty cell is no part of a row's hash. A later command may use the new columns. */
static bool is_same_in_columns_of(struct row_check *check, const struct origin *origin,
                                  const struct task *row, uint64_t hash)
{
    if (origin->command_hash != ledger_latest(check->ledger)->command_hash)
        return false;
    const bool *had = columns_of(check, origin->run_number);
    size_t count = check->rows->columns.count;
    AUTO(ptr_free) const char **cells = xcalloc(count, sizeof *cells);
    for (size_t i = 0; i < count; i++)
        cells[i] = had[i] ? row->cells[i] : "";
    return stamp_take(check->rows, &(struct task){.cells = cells, .kind = TASK_ROW}).hash == hash;
}

/* The hash is from the attempt's own run, or from the one that last amended its record. */
enum row_state row_check_compare(struct row_check *check, const struct history *history)
{
    const struct attempt *last = history->last;
    const struct task *row =
        check->rows->columns.count ? tasklist_find(check->rows, history->id) : NULL;
    uint64_t then = last->stamp.hash;
    if (!row || row->kind != TASK_ROW || !then || stamp_take(check->rows, row).hash == then)
        return ROW_SAME;
    bool has_only_more = !check->takes_whole_row &&
                         (is_same_in_columns_of(check, last->origin, row, then) ||
                          is_same_in_columns_of(check, attempt_recorder(last), row, then));
    return has_only_more ? ROW_HAS_MORE_COLUMNS : ROW_CHANGED;
}
