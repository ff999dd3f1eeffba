#include "store/tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <xxhash.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"

enum { CHUNK_BYTES = 1 << 16, LONGEST_DIGEST = 64 };

/* One line of a list. For `columns`, the cells are their names. */
struct task_line {
    const char *id, *input, *json;
    enum task_kind kind;
    struct strvec cells;
    /* As it was when it was listed. Only a job's files have these. */
    int64_t size_bytes, mtime_ns;
    uint32_t line;
};

static const struct task_line blank_task = {.size_bytes = -1};

static const char *const kind_names[] = {
    [TASK_WORD] = "word", [TASK_FILE] = "file", [TASK_DIR] = "dir", [TASK_ROW] = "row", NULL};
static const struct codec_field task_fields[] = {
    FIELD(struct task_line, "id", id, TEXT),
    FIELD(struct task_line, "kind", kind, ENUM, .names = kind_names),
    FIELD(struct task_line, "input", input, TEXT),
    FIELD(struct task_line, "cells", cells, TEXTS, .bulky = true),
    FIELD(struct task_line, "json", json, TEXT, .bulky = true),
    FIELD(struct task_line, "size", size_bytes, INT64),
    FIELD(struct task_line, "mtime_ns", mtime_ns, INT64),
    FIELD(struct task_line, "line", line, UINT32),
};
static const struct codec_field columns_fields[] = {FIELD(struct task_line, "names", cells, TEXTS)};
static const struct codec task_codec = CODEC(struct task_line, task_fields, &blank_task);
static const struct codec columns_codec = CODEC(struct task_line, columns_fields, NULL);

static struct task_line row_of(const struct tasklist *tasks, const struct task *task)
{
    bool is_implied = task->kind != TASK_ROW && str_equal(task->input, task->id);
    return (struct task_line){task->id,
                              is_implied ? NULL : task->input,
                              task->json,
                              task->kind,
                              {(char **)task->cells, task->cells ? tasks->columns.count : 0},
                              .size_bytes = -1};
}

static struct task task_of(const struct task_line *row, const char *const *cells)
{
    return (struct task){.id = row->id,
                         .input = row->input || row->kind == TASK_ROW ? row->input : row->id,
                         .cells = cells,
                         .json = row->json,
                         .size_bytes = row->size_bytes,
                         .mtime_ns = row->mtime_ns,
                         .line = row->line,
                         .kind = (uint8_t)row->kind};
}

void tasks_add_line(struct strbuf *out, const struct tasklist *tasks, const struct task *task)
{
    struct task_line row = row_of(tasks, task);
    row.size_bytes = task->size_bytes;
    row.mtime_ns = task->mtime_ns;
    row.line = task->line;
    line_add(out, "task", &task_codec, &row);
}

const struct task *tasks_read_line(const struct line *line, struct tasklist *tasks)
{
    AUTO(arena_free) struct arena cells = {0};
    struct task_line row;
    if (line->damaged || !line_is(line, "task") ||
        !codec_read(line->text, &task_codec, &row, true, &cells) || !row.id ||
        row.cells.count != tasks->columns.count)
        return NULL;
    struct task task = task_of(&row, (const char *const *)row.cells.items);
    return tasklist_add(tasks, &task);
}

static void add_part(struct strbuf *bytes, const char *text)
{
    if (text)
        strbuf_add(bytes, text, strlen(text) + 1);
    strbuf_putc(bytes, text ? '+' : '-');
}

static void add_row(struct strbuf *bytes, const struct task_line *row)
{
    strbuf_putc(bytes, (char)row->kind);
    add_part(bytes, row->id);
    add_part(bytes, row->input);
    add_part(bytes, row->json);
    for (size_t i = 0; i < row->cells.count; i++)
        add_part(bytes, row->cells.items[i]);
}

/* Of the fields and not of the file, so that a resumed run need not encode its list. */
static char *digest_of(const struct tasklist *tasks)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    add_row(&bytes, &(struct task_line){.cells = tasks->columns});
    for (size_t i = 0; i < tasks->count; i++) {
        struct task_line row = row_of(tasks, &tasks->items[i]);
        add_row(&bytes, &row);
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

static bool write_list(int dir, const char *name, const struct tasklist *tasks)
{
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!atomic_file_open_at(&file, dir, 0666))
        return false;
    line_add(&text, "columns", &columns_codec, &(struct task_line){.cells = tasks->columns});
    for (size_t i = 0; i < tasks->count; i++) {
        struct task_line row = row_of(tasks, &tasks->items[i]);
        line_add(&text, "task", &task_codec, &row);
        if (text.length < CHUNK_BYTES)
            continue;
        if (!fd_write_all(file.fd, text.data, text.length))
            return false;
        strbuf_resize(&text, 0);
    }
    return fd_write_all(file.fd, text.data, text.length) && atomic_file_commit_at(&file, name);
}

char *tasks_store(struct ledger *ledger, const struct tasklist *tasks, struct error *err)
{
    AUTO(str_free) char *digest = digest_of(tasks);
    AUTO(str_free) char *path = str_printf("tasks/%s.jsonl", digest);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger->rundir), "tasks", true);
    if (dir >= 0 && (safe_has(dir, path_base(path)) || write_list(dir, path_base(path), tasks)))
        return STEAL(digest);
    rundir_error(err, "write", rundir_root(ledger->rundir), path);
    return NULL;
}

static bool is_digest(const char *text)
{
    size_t length = text ? strspn(text, "0123456789abcdef") : 0;
    return length && length <= LONGEST_DIGEST && !text[length];
}

void tasks_digests(const struct ledger *ledger, struct strvec *digests)
{
    AUTO(map_free) struct map last_use = {0};
    for (size_t i = ledger->runner_count; i--;) {
        const struct header *header = ledger->runners[i]->header;
        if (header && is_digest(header->tasks))
            map_add(&last_use, header->tasks, (uint32_t)i);
    }
    for (size_t i = 0; i < ledger->runner_count; i++) {
        const struct header *header = ledger->runners[i]->header;
        if (header && header->tasks && map_get(&last_use, header->tasks) == i)
            strvec_push(digests, header->tasks);
    }
}

struct line_visitor {
    bool (*visit)(void *context,
                  const struct task_line *row); /* id NULL: the columns; false stops */
    void *context;
    bool with_cells, quiet;
};

static void warn_of_list(struct ledger *ledger, const char *path, size_t line, int code)
{
    struct error *warning = ledger_add_warning(ledger);
    if (!warning)
        return;
    errno = code;
    if (code) {
        rundir_error(warning, "read", rundir_root(ledger->rundir), path);
    } else {
        error_write_what(warning, "a line of a task list is damaged, and is left out");
        error_where(warning, "%s/%s:%zu", rundir_root(ledger->rundir), path, line);
        error_hint(warning, "delete that file, and the same command will write it again");
    }
    error_note(warning, "tasks that never started may be missing from what is shown");
}

static void read_list(struct ledger *ledger, const char *digest, const struct line_visitor *visitor)
{
    AUTO(str_free) char *path = str_printf("tasks/%s.jsonl", digest);
    AUTO(fd_close) int fd = safe_file(rundir_fd(ledger->rundir), path, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd, .error = fd < 0 ? errno : 0};
    for (struct line line; fd >= 0 && lines_next(&lines, &line);) {
        AUTO(arena_free) struct arena cells = {0};
        struct task_line row;
        bool is_task = !line.damaged && line_is(&line, "task");
        if (!line.damaged && !is_task && !line_is(&line, "columns"))
            continue;
        bool is_whole =
            !line.damaged && codec_read(line.text, is_task ? &task_codec : &columns_codec, &row,
                                        visitor->with_cells, &cells);
        if (is_whole && (row.id || !is_task)) {
            if (!visitor->visit(visitor->context, &row))
                return;
        } else if (!visitor->quiet) {
            warn_of_list(ledger, path, lines.number, 0);
        }
    }
    if (!visitor->quiet && (lines.error || lines.taken < lines.buffer.length))
        warn_of_list(ledger, path, lines.number + 1, lines.error);
}

struct id_visitor {
    void (*visit)(void *context, const char *id);
    void *context;
};

static bool visit_id(void *context, const struct task_line *row)
{
    const struct id_visitor *visitor = context;
    if (row->id)
        visitor->visit(visitor->context, row->id);
    return true;
}

void tasks_visit_ids(struct ledger *ledger, const char *digest,
                     void (*visit)(void *context, const char *id), void *context)
{
    struct id_visitor ids = {visit, context};
    read_list(ledger, digest, &(struct line_visitor){.visit = visit_id, .context = &ids});
}

/* The union of several lists, as it grows. */
struct list_union {
    struct tasklist *tasks;
    const char **cells; /* room for one row */
    size_t *columns;    /* where each column of the list at hand is in the union */
    size_t column_count;
    uint32_t *listed; /* the positions of its tasks, in its order */
    size_t listed_count;
    bool is_first;
};

static size_t find_column(const struct strvec *columns, const char *name)
{
    size_t at = 0;
    while (at < columns->count && !str_equal(columns->items[at], name))
        at++;
    return at;
}

static bool gather_columns(void *context, const struct task_line *row)
{
    struct strvec *columns = context;
    for (size_t i = 0; !row->id && i < row->cells.count; i++)
        if (!strvec_has(columns, row->cells.items[i]))
            strvec_push(columns, row->cells.items[i]);
    return false;
}

static const char *const *spread_cells(struct list_union *merger, const struct strvec *cells)
{
    size_t width = merger->tasks->columns.count;
    for (size_t i = 0; i < width; i++)
        merger->cells[i] = "";
    for (size_t i = 0; i < MIN(cells->count, merger->column_count); i++)
        merger->cells[merger->columns[i]] = cells->items[i];
    return width ? merger->cells : NULL;
}

static void update_text(struct arena *arena, const char **kept, const char *text)
{
    if (!str_equal(*kept, text))
        *kept = arena_dup(arena, text);
}

static bool merge_row(void *context, const struct task_line *row)
{
    struct list_union *merger = context;
    struct tasklist *tasks = merger->tasks;
    if (!row->id) {
        merger->column_count = 0;
        for (size_t i = 0; i < row->cells.count; i++)
            *ARRAY_PUSH(merger->columns, merger->column_count) =
                find_column(&tasks->columns, row->cells.items[i]);
        return true;
    }
    struct task task = task_of(row, spread_cells(merger, &row->cells));
    size_t count = tasks->count;
    struct task *kept = tasklist_add(tasks, &task);
    if (tasks->count == count) {
        kept->kind = task.kind;
        update_text(&tasks->arena, &kept->input, task.input);
        update_text(&tasks->arena, &kept->json, task.json);
        for (size_t i = 0; task.cells && i < tasks->columns.count; i++)
            update_text(&tasks->arena, (const char **)&kept->cells[i], task.cells[i]);
    }
    if (!merger->is_first)
        *ARRAY_PUSH(merger->listed, merger->listed_count) = (uint32_t)(kept - tasks->items);
    return true;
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

/* Each new task goes before the known one that follows it in its list, or else to the end. */
static void rank_by_neighbours(const struct list_union *merger, size_t known, uint32_t *rank)
{
    size_t count = merger->tasks->count;
    AUTO(ptr_free) uint32_t *ahead = xcalloc(known + 1, sizeof *ahead);
    size_t follower = known, fresh = count;
    for (size_t i = merger->listed_count; i--;) {
        uint32_t position = merger->listed[i];
        if (position < known) {
            follower = position;
        } else if (position + 1 == fresh) {
            rank[--fresh] = (uint32_t)follower;
            ahead[follower]++;
        }
    }
    for (uint32_t i = 0, next = 0; i <= known; i++) {
        uint32_t run = ahead[i];
        ahead[i] = next;
        next += run;
        if (i < known)
            rank[i] = next++;
    }
    for (size_t i = known; i < count; i++)
        rank[i] = ahead[rank[i]]++;
}

/* A list that names every task sets the order. */
static bool rank_by_list(const struct list_union *merger, uint32_t *rank)
{
    uint32_t next = 0;
    memset(rank, 0xff, merger->tasks->count * sizeof *rank);
    for (size_t i = 0; i < merger->listed_count; i++)
        if (rank[merger->listed[i]] == UINT32_MAX)
            rank[merger->listed[i]] = next++;
    return next == merger->tasks->count;
}

static void merge_list(struct ledger *ledger, struct list_union *merger, const char *digest)
{
    size_t known = merger->tasks->count;
    merger->is_first = known == 0;
    merger->listed_count = merger->column_count = 0;
    read_list(ledger, digest, &(struct line_visitor){merge_row, merger, .with_cells = true});
    if (merger->is_first)
        return;
    AUTO(ptr_free) uint32_t *rank = xcalloc(merger->tasks->count, sizeof *rank);
    if (!rank_by_list(merger, rank))
        rank_by_neighbours(merger, known, rank);
    rearrange(merger->tasks, rank);
}

void tasks_load(struct ledger *ledger, struct tasklist *tasks)
{
    AUTO(strvec_free) struct strvec digests = {0};
    tasks_digests(ledger, &digests);
    for (size_t i = 0; i < digests.count; i++)
        read_list(ledger, digests.items[i],
                  &(struct line_visitor){gather_columns, &tasks->columns, .quiet = true});
    struct list_union merger = {.tasks = tasks};
    merger.cells = xcalloc(tasks->columns.count + 1, sizeof *merger.cells);
    map_reserve(&tasks->index, ledger->count);
    for (size_t i = 0; i < digests.count; i++)
        merge_list(ledger, &merger, digests.items[i]);
    /* A task whose list is lost still has its results. */
    merger.is_first = true;
    for (size_t i = 0; i < ledger->count; i++)
        if (!tasklist_find(tasks, ledger_at(ledger, i)->id))
            merge_row(&merger,
                      &(struct task_line){.id = ledger_at(ledger, i)->id, .size_bytes = -1});
    free(merger.cells);
    free(merger.columns);
    free(merger.listed);
}
