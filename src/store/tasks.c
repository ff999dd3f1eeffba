#include "store/tasks.h"

#include <inttypes.h>
#include <xxhash.h>

#include "os/safe_path.h"
#include "store/task_lists.h"

enum { CHUNK_BYTES = 1 << 16 };
/* A shorter list takes about a disk block however it is written. */
enum { MIN_TASKS_FOR_BASE = 64 };

static void add_part(struct strbuf *bytes, const char *text)
{
    if (text)
        strbuf_add(bytes, text, strlen(text) + 1);
    strbuf_putc(bytes, text ? '+' : '-');
}

static void add_task(struct strbuf *bytes, const struct task *task, size_t cell_count)
{
    bool is_implied = task->kind != TASK_ROW && str_equal(task->input, task->id);
    strbuf_putc(bytes, (char)task->kind);
    add_part(bytes, task->id);
    add_part(bytes, is_implied ? NULL : task->input);
    add_part(bytes, task->json);
    if (task->piece)
        strbuf_printf(bytes, "%" PRIx64 " %" PRId64 " %" PRId64 " %" PRId64 " %d",
                      task->piece->hash, task->piece->offset, task->piece->cut_by.records,
                      task->piece->cut_by.bytes, task->piece->is_packed);
    for (size_t i = 0; task->cells && i < cell_count; i++)
        add_part(bytes, task->cells[i]);
}

/* Of the fields and not of the file, so that a resumed run need not encode its list. */
char *tasks_digest(const struct tasklist *tasks)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    add_task(&bytes, &(struct task){.cells = (const char *const *)tasks->columns.items},
             tasks->columns.count);
    for (size_t i = 0; i < tasks->count; i++) {
        add_task(&bytes, &tasks->items[i], tasks->columns.count);
        if (bytes.length > CHUNK_BYTES) {
            XXH128_canonical_t so_far;
            XXH128_canonicalFromHash(&so_far, XXH3_128bits(bytes.data, bytes.length));
            strbuf_resize(&bytes, 0);
            strbuf_add(&bytes, &so_far, sizeof so_far);
        }
    }
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.length);
    return str_printf("%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64, (uint64_t)hash.low64);
}

void tasks_digests(const struct ledger *ledger, struct strvec *digests)
{
    AUTO(map_free) struct map last_use = {0};
    for (size_t i = ledger_run_count(ledger); i--;) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (header && task_file_is_digest(header->tasks))
            map_add(&last_use, header->tasks, (uint32_t)i);
    }
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (header && header->tasks && map_get(&last_use, header->tasks) == i)
            strvec_push(digests, header->tasks);
    }
}

/* The list that was used last, of those with these columns that could give half of the tasks. */
static char *choose_base(const struct ledger *ledger, const struct tasklist *tasks)
{
    AUTO(strvec_free) struct strvec digests = {0};
    AUTO(arena_free) struct arena arena = {0};
    tasks_digests(ledger, &digests);
    for (size_t i = digests.count; i--;) {
        struct task_file_head head;
        if (task_file_read_head(ledger, digests.items[i], &head, &arena) &&
            task_lists_same_columns(&head.columns, &tasks->columns) &&
            (!head.count || head.count >= tasks->count / 2))
            return str_dup(digests.items[i]);
    }
    return NULL;
}

static struct task_lists *open_one(struct ledger *ledger, const char *digest, struct tasklist *pool)
{
    return task_lists_open(ledger, &(struct strvec){(char **)&digest, 1}, pool);
}

/* For each row of a stored list, the position of the same task among `tasks`, or MAP_MISSING. */
struct matches {
    const struct tasklist *tasks;
    const struct matches *base;
    uint32_t *items;
    size_t count;
    bool is_whole;
};

static void match_task(void *context, const struct task *was, size_t cell_count)
{
    struct matches *matches = context;
    const struct tasklist *tasks = matches->tasks;
    const struct task *task = tasklist_find(tasks, was->id);
    bool is_same =
        task && cell_count == tasks->columns.count && task_lists_same_task(task, was, cell_count);
    *ARRAY_PUSH(matches->items, matches->count) =
        is_same ? (uint32_t)(task - tasks->items) : MAP_MISSING;
}

static void match_copied(void *context, struct task_range range)
{
    struct matches *matches = context;
    matches->is_whole &=
        range.count && (size_t)range.from + range.count <= matches->base->count &&
        matches->count + range.count < 2 * (matches->base->count + matches->tasks->count);
    for (size_t i = 0; matches->is_whole && i < range.count; i++)
        *ARRAY_PUSH(matches->items, matches->count) = matches->base->items[range.from + i];
}

/* Keeps no task in memory, as the list may be long. Its bases must not form a cycle. */
static struct matches match_list(struct ledger *ledger, const char *digest,
                                 const struct tasklist *tasks)
{
    AUTO(arena_free) struct arena arena = {0};
    struct task_file_head head;
    if (!task_file_read_head(ledger, digest, &head, &arena) ||
        !task_lists_same_columns(&head.columns, &tasks->columns))
        return (struct matches){0};
    struct matches base =
        head.base ? match_list(ledger, head.base, tasks) : (struct matches){.is_whole = true};
    struct matches matches = {tasks, &base, .is_whole = base.is_whole};
    bool is_undamaged = task_file_read(
        ledger, digest, &(struct task_file_visitor){match_task, match_copied, .context = &matches});
    matches.is_whole &= is_undamaged && (!head.count || head.count == matches.count);
    matches.base = NULL;
    free(base.items);
    return matches;
}

/* Each task's position in the base, or MAP_MISSING. NULL unless the base gives half of them. */
static uint32_t *find_in_base(struct ledger *ledger, const char *base, const struct tasklist *tasks)
{
    if (!task_lists_can_read(ledger, base))
        return NULL;
    struct matches matches = match_list(ledger, base, tasks);
    AUTO(ptr_free) uint32_t *in_base = xmalloc(tasks->count * sizeof *in_base);
    memset(in_base, 0xff, tasks->count * sizeof *in_base);
    size_t found = 0;
    for (uint32_t i = 0; matches.is_whole && i < matches.count; i++) {
        if (matches.items[i] != MAP_MISSING) {
            in_base[matches.items[i]] = i;
            found++;
        }
    }
    free(matches.items);
    return found >= tasks->count / 2 ? STEAL(in_base) : NULL;
}

/* A list that is written again, since a base of it is lost, is written whole: the other lists may
 * be based on this one. */
static bool write_list(struct ledger *ledger, int dir, const char *digest,
                       const struct tasklist *tasks)
{
    AUTO(strvec_free) struct strvec digests = {0};
    tasks_digests(ledger, &digests);
    bool wants_base = tasks->count >= MIN_TASKS_FOR_BASE && !strvec_has(&digests, digest);
    AUTO(str_free) char *base = wants_base ? choose_base(ledger, tasks) : NULL;
    AUTO(ptr_free) uint32_t *in_base = base ? find_in_base(ledger, base, tasks) : NULL;
    return task_file_write(dir, digest, tasks, in_base ? base : NULL, in_base);
}

char *tasks_store(struct ledger *ledger, const struct tasklist *tasks, struct error *err)
{
    AUTO(str_free) char *digest = tasks_digest(tasks);
    AUTO(str_free) char *path = str_printf("tasks/%s.jsonl", digest);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), "tasks", true);
    if (dir >= 0 && (task_lists_can_read(ledger, digest) || write_list(ledger, dir, digest, tasks)))
        return STEAL(digest);
    rundir_error(err, "write", rundir_root(ledger_rundir(ledger)), path);
    return NULL;
}

struct id_visitor {
    void (*visit)(void *context, const char *id);
    void *context;
};

static void visit_id(void *context, const struct task *task, size_t cell_count)
{
    const struct id_visitor *visitor = context;
    (void)cell_count;
    visitor->visit(visitor->context, task->id);
}

void tasks_visit_ids(struct ledger *ledger, void (*visit)(void *context, const char *id),
                     void *context)
{
    AUTO(strvec_free) struct strvec digests = {0};
    struct id_visitor ids = {visit, context};
    tasks_digests(ledger, &digests);
    for (size_t i = 0; i < digests.count; i++)
        task_file_read(ledger, digests.items[i],
                       &(struct task_file_visitor){visit_id, .context = &ids, .ids_only = true});
}

struct coverage {
    const struct tasklist *tasks;
    bool has_all;
};

static void check_covered(void *context, const struct task *task, size_t cell_count)
{
    struct coverage *coverage = context;
    (void)cell_count;
    coverage->has_all &= tasklist_find(coverage->tasks, task->id) != NULL;
}

bool tasks_are_all(struct ledger *ledger, const struct tasklist *tasks)
{
    AUTO(strvec_free) struct strvec digests = {0};
    AUTO(arena_free) struct arena arena = {0};
    AUTO(str_free) char *own = tasks_digest(tasks);
    tasks_digests(ledger, &digests);
    struct coverage coverage = {tasks,
                                digests.count && str_equal(digests.items[digests.count - 1], own)};
    for (size_t i = 0; coverage.has_all && i < ledger_count(ledger); i++)
        coverage.has_all = tasklist_find(tasks, ledger_at(ledger, i)->id) != NULL;
    struct task_file_visitor visitor = {check_covered, .context = &coverage, .ids_only = true};
    for (size_t i = 0; coverage.has_all && i + 1 < digests.count; i++) {
        struct task_file_head head;
        if (!task_file_read_head(ledger, digests.items[i], &head, &arena) ||
            !task_lists_same_columns(&head.columns, &tasks->columns) ||
            !task_file_read(ledger, digests.items[i], &visitor))
            return false;
    }
    return coverage.has_all;
}

/* For each task of the pool, where the list first has it, or MAP_MISSING. */
static uint32_t *index_rows(const struct task_lists *lists, const struct row_list *list,
                            size_t pool_count)
{
    uint32_t *index = xmalloc((pool_count + 1) * sizeof *index);
    memset(index, 0xff, pool_count * sizeof *index);
    for (size_t i = list->count; i--;)
        index[task_lists_position(lists, list->rows[i])] = (uint32_t)i;
    return index;
}

/* Appends the new tasks that stand just before `end` in the list. */
static void add_new_before(struct row_list *merged, const struct row_list *list, const bool *is_old,
                           size_t end)
{
    size_t start = end;
    while (start && !is_old[start - 1])
        start--;
    while (start < end)
        merged->rows[merged->count++] = list->rows[start++];
}

/* Each new task goes before the old one that follows it in its list, or else to the end. Fails if
 * the list has all the old ones. */
static bool interleave(const struct task_lists *lists, struct row_list *all,
                       const struct row_list *list, size_t pool_count)
{
    AUTO(ptr_free) uint32_t *index = index_rows(lists, list, pool_count);
    AUTO(ptr_free) bool *is_old = xcalloc(list->count + 1, sizeof *is_old);
    size_t shared = 0;
    for (size_t i = 0; i < all->count; i++) {
        uint32_t *at = &index[task_lists_position(lists, all->rows[i])];
        if (*at != MAP_MISSING && !is_old[*at]) {
            is_old[*at] = true;
            shared++;
        }
    }
    if (shared == all->count)
        return false;
    struct row_list merged = {.rows = xmalloc((all->count + list->count) * sizeof *merged.rows)};
    for (size_t i = 0; i < all->count; i++) {
        uint32_t *at = &index[task_lists_position(lists, all->rows[i])];
        if (*at != MAP_MISSING)
            add_new_before(&merged, list, is_old, *at);
        merged.rows[merged.count++] = *at == MAP_MISSING ? all->rows[i] : list->rows[*at];
        *at = MAP_MISSING;
    }
    add_new_before(&merged, list, is_old, list->count);
    free(all->rows);
    *all = merged;
    return true;
}

/* Merges one run's list into the whole. A list that names every task so far sets the order. */
static void merge_list(const struct task_lists *lists, struct row_list *all,
                       const struct row_list *list, size_t pool_count)
{
    if (!list->count || (list->count < pool_count && interleave(lists, all, list, pool_count)))
        return;
    all->rows = xrealloc(all->rows, list->count, sizeof *all->rows);
    memcpy(all->rows, list->rows, list->count * sizeof *all->rows);
    all->count = list->count;
}

/* Sorts tasks by `rank`, a permutation, which it uses up. */
static void rearrange(struct tasklist *tasks, uint32_t *rank)
{
    bool moved = false;
    for (uint32_t i = 0; i < tasks->count; i++) {
        for (uint32_t to; (to = rank[i]) != i; moved = true) {
            struct task displaced = tasks->items[to];
            tasks->items[to] = tasks->items[i];
            tasks->items[i] = displaced;
            rank[i] = rank[to];
            rank[to] = to;
        }
    }
    if (!moved)
        return;
    map_free(&tasks->index);
    map_reserve(&tasks->index, tasks->count);
    for (uint32_t i = 0; i < tasks->count; i++)
        map_add(&tasks->index, tasks->items[i].id, i);
}

/* Makes the pool's tasks those of the rows, in their order. Any others follow. */
static void arrange_pool(const struct task_lists *lists, const struct row_list *list,
                         struct tasklist *pool)
{
    AUTO(ptr_free) uint32_t *rank = xmalloc((pool->count + 1) * sizeof *rank);
    uint32_t next = 0;
    memset(rank, 0xff, pool->count * sizeof *rank);
    for (size_t i = 0; i < list->count; i++) {
        uint32_t position = task_lists_position(lists, list->rows[i]);
        if (rank[position] != MAP_MISSING)
            continue;
        rank[position] = next++;
        pool->items[position] = *task_lists_task(lists, list->rows[i]);
    }
    for (size_t i = 0; i < pool->count; i++)
        if (rank[i] == MAP_MISSING)
            rank[i] = next++;
    rearrange(pool, rank);
}

/* Adds the tasks of the first `count` histories that are in no list. A task whose list is lost
 * still has its results. */
static void add_unlisted(const struct ledger *ledger, size_t count, struct tasklist *tasks)
{
    AUTO(ptr_free) const char **cells = xcalloc(tasks->columns.count + 1, sizeof *cells);
    for (size_t i = 0; i < tasks->columns.count; i++)
        cells[i] = "";
    for (size_t i = 0; i < count; i++) {
        const char *id = ledger_at(ledger, i)->id;
        tasklist_add(tasks,
                     &(struct task){id, id, tasks->columns.count ? cells : NULL, .size_bytes = -1});
    }
}

void tasks_load_beside(struct ledger *ledger, size_t history_count, const struct tasklist *held,
                       struct tasklist *tasks)
{
    AUTO(strvec_free) struct strvec digests = {0};
    tasks_digests(ledger, &digests);
    map_reserve(&tasks->index, ledger_count(ledger));
    AUTO(task_lists_free) struct task_lists *lists = task_lists_open(ledger, &digests, tasks);
    if (held)
        task_lists_borrow_from(lists, held);
    struct row_list all = {0};
    for (const struct row_list *list; (list = task_lists_next(lists));)
        merge_list(lists, &all, list, tasks->count);
    arrange_pool(lists, &all, tasks);
    free(all.rows);
    add_unlisted(ledger, history_count, tasks);
}

void tasks_load(struct ledger *ledger, struct tasklist *tasks)
{
    tasks_load_beside(ledger, ledger_count(ledger), NULL, tasks);
}

void tasks_load_missing(struct ledger *ledger, const char *digest, const struct tasklist *held,
                        struct strvec *ids)
{
    if (!task_file_is_digest(digest))
        return;
    AUTO(tasklist_free) struct tasklist pool = {0};
    AUTO(task_lists_free) struct task_lists *lists = open_one(ledger, digest, &pool);
    task_lists_leave_out(lists, held);
    const struct row_list *list = task_lists_next(lists);
    for (size_t i = 0; i < list->count; i++)
        if (list->rows[i] != ROW_LEFT_OUT)
            strvec_push(ids, task_lists_task(lists, list->rows[i])->id);
}

bool tasks_load_list(struct ledger *ledger, const char *digest, struct tasklist *tasks)
{
    if (!task_file_is_digest(digest))
        return false;
    AUTO(tasklist_free) struct tasklist pool = {0};
    AUTO(task_lists_free) struct task_lists *lists = open_one(ledger, digest, &pool);
    const struct row_list *list = task_lists_next(lists);
    strvec_extend(&tasks->columns, &pool.columns);
    for (size_t i = 0; i < list->count; i++)
        tasklist_add(tasks, task_lists_task(lists, list->rows[i]));
    return list->is_whole;
}
