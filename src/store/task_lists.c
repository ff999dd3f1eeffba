#include "store/task_lists.h"

#include "store/task_file.h"

/* A row with this bit is a position in `versions`, and any other a position in the pool. */
#define LATER_VERSION (UINT32_C(1) << 31)

struct list {
    const char *digest;
    struct task_file_head head;
    uint32_t base;  /* a position in `items`, or MAP_MISSING */
    uint32_t users; /* the caller, and the unread lists that are based on it */
    bool is_reached;
    struct row_list rows;
};

/* A task that a list gave otherwise than the pool has it. */
struct version {
    struct task task;
    uint32_t position;
};

struct task_lists {
    struct ledger *ledger;
    struct tasklist *pool;
    const struct tasklist *lender, *left_out; /* or NULL */
    struct list *items;                       /* those asked for, then their bases */
    size_t count, asked, next;
    struct map digests; /* to positions in `items` */
    struct version *versions;
    size_t version_count;
    uint32_t *newest; /* for each task of the pool, the row that was read last */
    size_t newest_count;
    struct arena arena;
};

static uint32_t add_list(struct task_lists *lists, const char *digest)
{
    uint32_t index = map_get(&lists->digests, digest);
    if (index == MAP_MISSING) {
        index = (uint32_t)lists->count;
        struct list *list = ARRAY_PUSH(lists->items, lists->count);
        *list = (struct list){arena_dup(&lists->arena, digest), .base = MAP_MISSING};
        map_add(&lists->digests, list->digest, index);
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the map holds only positions in items.
    lists->items[index].users++;
    return index;
}

struct task_lists *task_lists_open(struct ledger *ledger, const struct strvec *digests,
                                   struct tasklist *pool)
{
    struct task_lists *lists = xmalloc(sizeof *lists);
    *lists = (struct task_lists){.ledger = ledger, .pool = pool};
    for (size_t i = 0; i < digests->count; i++)
        add_list(lists, digests->items[i]);
    lists->asked = lists->count;
    for (size_t i = 0; i < lists->count; i++) {
        struct task_file_head head;
        task_file_read_head(ledger, lists->items[i].digest, &head, &lists->arena);
        uint32_t base = head.base ? add_list(lists, head.base) : MAP_MISSING;
        lists->items[i].head = head;
        lists->items[i].base = base;
        for (size_t c = 0; c < head.columns.count; c++)
            if (!strvec_has(&pool->columns, head.columns.items[c]))
                strvec_push(&pool->columns, head.columns.items[c]);
    }
    return lists;
}

void task_lists_free(struct task_lists **variable)
{
    struct task_lists *lists = STEAL(*variable);
    if (!lists)
        return;
    for (size_t i = 0; i < lists->count; i++)
        free(lists->items[i].rows.rows);
    free(lists->items);
    map_free(&lists->digests);
    free(lists->versions);
    free(lists->newest);
    arena_free(&lists->arena);
    free(lists);
}

bool task_lists_same_columns(const struct strvec *a, const struct strvec *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!str_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

void task_lists_borrow_from(struct task_lists *lists, const struct tasklist *held)
{
    if (task_lists_same_columns(&held->columns, &lists->pool->columns))
        lists->lender = held;
}

void task_lists_leave_out(struct task_lists *lists, const struct tasklist *held)
{
    lists->left_out = held;
}

const struct task *task_lists_task(const struct task_lists *lists, uint32_t row)
{
    return row & LATER_VERSION ? &lists->versions[row ^ LATER_VERSION].task
                               : &lists->pool->items[row];
}

uint32_t task_lists_position(const struct task_lists *lists, uint32_t row)
{
    return row & LATER_VERSION ? lists->versions[row ^ LATER_VERSION].position : row;
}

bool task_lists_same_task(const struct task *a, const struct task *b, size_t column_count)
{
    for (size_t i = 0; i < column_count; i++)
        if (!str_equal(a->cells ? a->cells[i] : "", b->cells ? b->cells[i] : ""))
            return false;
    return a->kind == b->kind && str_equal(a->input, b->input) && str_equal(a->json, b->json) &&
           piece_equal(a->piece, b->piece);
}

static const char *keep_text(struct arena *arena, const char *before, const char *text)
{
    return str_equal(before, text) ? before : arena_dup(arena, text);
}

static uint32_t add_version(struct task_lists *lists, uint32_t position, const struct task *task)
{
    struct tasklist *pool = lists->pool;
    struct task copy = *task_lists_task(lists, lists->newest[position]);
    copy.kind = task->kind;
    copy.input = keep_text(&pool->arena, copy.input, task->input);
    copy.piece = piece_copy(task->piece, &pool->arena);
    copy.json = keep_text(&pool->arena, copy.json, task->json);
    if (task->cells) {
        const char **cells = arena_alloc(&pool->arena, pool->columns.count * sizeof *cells);
        for (size_t i = 0; i < pool->columns.count; i++)
            cells[i] = keep_text(&pool->arena, copy.cells[i], task->cells[i]);
        copy.cells = cells;
    }
    *ARRAY_PUSH(lists->versions, lists->version_count) = (struct version){copy, position};
    return (uint32_t)(lists->version_count - 1) | LATER_VERSION;
}

/* Like tasklist_add, but with the lender's strings if it has the same task. */
static const struct task *add_to_pool(struct task_lists *lists, const struct task *task)
{
    struct tasklist *pool = lists->pool;
    const struct task *lent = lists->lender ? tasklist_find(lists->lender, task->id) : NULL;
    if (!lent || !lent->cells != !task->cells || tasklist_find(pool, task->id) ||
        !task_lists_same_task(lent, task, pool->columns.count))
        return tasklist_add(pool, task);
    struct task copy = *task;
    copy.id = lent->id;
    copy.input = lent->input;
    copy.cells = lent->cells;
    copy.json = lent->json;
    copy.piece = piece_copy(task->piece, &pool->arena);
    return tasklist_add_borrowed(pool, &copy);
}

static uint32_t row_of(struct task_lists *lists, const struct task *task)
{
    struct tasklist *pool = lists->pool;
    if (lists->left_out && tasklist_find(lists->left_out, task->id))
        return ROW_LEFT_OUT;
    const struct task *added = add_to_pool(lists, task);
    uint32_t position = (uint32_t)(added - pool->items);
    if (position == lists->newest_count)
        *ARRAY_PUSH(lists->newest, lists->newest_count) = position;
    else if (!task_lists_same_task(task_lists_task(lists, lists->newest[position]), task,
                                   pool->columns.count))
        lists->newest[position] = add_version(lists, position, task);
    return lists->newest[position];
}

/* One file, while it is read. */
struct reading {
    struct task_lists *lists;
    const struct row_list *base; /* NULL unless it has a whole one */
    struct row_list rows;
    size_t capacity;
    size_t *columns; /* where each of the file's columns is among the pool's */
    size_t column_count;
    const char **cells; /* room for one task's */
};

static void append_rows(struct reading *reading, const uint32_t *rows, size_t count)
{
    struct row_list *list = &reading->rows;
    if (list->count + count > reading->capacity) {
        reading->capacity = MAX(list->count + count, 2 * reading->capacity);
        list->rows = xrealloc(list->rows, reading->capacity, sizeof *rows);
    }
    memcpy(list->rows + list->count, rows, count * sizeof *rows);
    list->count += count;
}

static void on_task(void *context, const struct task *given, size_t cell_count)
{
    struct reading *reading = context;
    size_t width = reading->lists->pool->columns.count;
    for (size_t i = 0; i < width; i++)
        reading->cells[i] = "";
    for (size_t i = 0; i < MIN(cell_count, reading->column_count); i++)
        reading->cells[reading->columns[i]] = given->cells[i];
    struct task task = *given;
    task.cells = width ? reading->cells : NULL;
    uint32_t row = row_of(reading->lists, &task);
    append_rows(reading, &row, 1);
}

/* Appends a range of the base list's tasks, if it is valid. A list has each id once, so it is never
 * longer than the pool and what is left out of that. */
static void on_copy(void *context, struct task_range range)
{
    struct reading *reading = context;
    const struct task_lists *lists = reading->lists;
    size_t most = lists->pool->count + (lists->left_out ? lists->left_out->count : 0);
    if (reading->base && range.count && (size_t)range.from + range.count <= reading->base->count &&
        reading->rows.count + range.count <= most)
        append_rows(reading, reading->base->rows + range.from, range.count);
    else
        reading->rows.is_whole = false;
}

static void release(struct list *list)
{
    if (--list->users)
        return;
    free(list->rows.rows);
    list->rows = (struct row_list){0};
}

static size_t find_column(const struct strvec *columns, const char *name)
{
    size_t at = 0;
    while (!str_equal(columns->items[at], name))
        at++;
    return at;
}

/* Positions in a damaged base are not to be trusted, so nothing is copied from one. */
static void read_list(struct task_lists *lists, struct list *list)
{
    const struct strvec *columns = &lists->pool->columns;
    struct list *base = list->base == MAP_MISSING ? NULL : &lists->items[list->base];
    struct reading reading = {lists, base && base->rows.is_whole ? &base->rows : NULL,
                              .rows.is_whole = true};
    reading.cells = xcalloc(columns->count + 1, sizeof *reading.cells);
    for (size_t i = 0; i < list->head.columns.count; i++)
        *ARRAY_PUSH(reading.columns, reading.column_count) =
            find_column(columns, list->head.columns.items[i]);
    bool is_undamaged =
        task_file_read(lists->ledger, list->digest,
                       &(struct task_file_visitor){on_task, on_copy, .context = &reading});
    list->rows = reading.rows;
    list->rows.is_whole &=
        is_undamaged && (!list->head.count || list->head.count == list->rows.count);
    if (base)
        release(base);
    free(reading.cells);
    free(reading.columns);
}

const struct row_list *task_lists_next(struct task_lists *lists)
{
    if (lists->next == lists->asked)
        return NULL;
    if (lists->next)
        release(&lists->items[lists->next - 1]);
    AUTO(ptr_free) uint32_t *unread = NULL;
    size_t count = 0;
    for (uint32_t at = (uint32_t)lists->next; at != MAP_MISSING && !lists->items[at].is_reached;
         at = lists->items[at].base) {
        lists->items[at].is_reached = true;
        *ARRAY_PUSH(unread, count) = at;
    }
    while (count)
        read_list(lists, &lists->items[unread[--count]]);
    return &lists->items[lists->next++].rows;
}

bool task_lists_can_read(const struct ledger *ledger, const char *digest)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(map_free) struct map seen = {0};
    for (struct task_file_head head; digest; digest = head.base) {
        if (map_get(&seen, digest) != MAP_MISSING ||
            !task_file_read_head(ledger, digest, &head, &arena))
            return false;
        map_add(&seen, digest, 0);
    }
    return true;
}
