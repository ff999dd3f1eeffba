#include "store/task_file.h"

#include <errno.h>
#include <fcntl.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"

enum { CHUNK_BYTES = 1 << 16, MAX_DIGEST_LENGTH = 64 };

struct task_line {
    const char *id, *input, *json;
    enum task_kind kind;
    struct strvec cells;
    struct piece piece; /* its number is 0 if the task is none */
    /* As it was when it was listed. Only a job's files have these. */
    int64_t size_bytes, mtime_ns;
    uint32_t line;
};

static const struct task_line blank_task = {.size_bytes = -1};

static const char *const kind_names[] = {[TASK_WORD] = "word",
                                         [TASK_FILE] = "file",
                                         [TASK_DIR] = "dir",
                                         [TASK_ROW] = "row",
                                         [TASK_PIECE] = "piece",
                                         [TASK_GATHER] = "gather",
                                         NULL};
static const struct codec_field piece_fields[] = {
    FIELD(struct piece, "number", number, UINT32),
    FIELD(struct piece, "header", header_bytes, INT64),
    FIELD(struct piece, "offset", offset, INT64),
    FIELD(struct piece, "length", length, INT64),
    FIELD(struct piece, "records", records, INT64),
    FIELD(struct piece, "lines", lines, INT64),
    FIELD(struct piece, "residues", residues, INT64),
    FIELD(struct piece, "hash", hash, HASH),
    FIELD(struct piece, "max_records", cut_by.records, INT64),
    FIELD(struct piece, "max_bytes", cut_by.bytes, INT64),
    FIELD(struct piece, "packed", is_packed, BOOL),
};
static const struct codec piece_codec = CODEC(struct piece, piece_fields, NULL);
static const struct codec_field task_fields[] = {
    FIELD(struct task_line, "id", id, TEXT),
    FIELD(struct task_line, "kind", kind, ENUM, .names = kind_names),
    FIELD(struct task_line, "input", input, TEXT),
    FIELD(struct task_line, "cells", cells, TEXTS, .bulky = true),
    FIELD(struct task_line, "json", json, TEXT, .bulky = true),
    FIELD(struct task_line, "piece", piece, OBJECT, .codec = &piece_codec),
    FIELD(struct task_line, "size", size_bytes, INT64),
    FIELD(struct task_line, "mtime_ns", mtime_ns, INT64),
    FIELD(struct task_line, "line", line, UINT32),
};
static const struct codec_field head_fields[] = {
    FIELD(struct task_file_head, "names", columns, TEXTS),
    FIELD(struct task_file_head, "base", base, TEXT),
    FIELD(struct task_file_head, "count", count, UINT32),
};
static const struct codec_field range_fields[] = {
    FIELD(struct task_range, "from", from, UINT32),
    FIELD(struct task_range, "count", count, UINT32),
};
static const struct codec task_codec = CODEC(struct task_line, task_fields, &blank_task);
static const struct codec head_codec = CODEC(struct task_file_head, head_fields, NULL);
static const struct codec range_codec = CODEC(struct task_range, range_fields, NULL);

static struct task_line line_of(const struct tasklist *tasks, const struct task *task)
{
    bool is_implied = task->kind != TASK_ROW && str_equal(task->input, task->id);
    return (struct task_line){task->id,
                              is_implied ? NULL : task->input,
                              task->json,
                              task->kind,
                              {(char **)task->cells, task->cells ? tasks->columns.count : 0},
                              .piece = task->piece ? *task->piece : (struct piece){0},
                              .size_bytes = -1};
}

static struct task task_of(const struct task_line *line)
{
    return (struct task){.id = line->id,
                         .input = line->input || line->kind == TASK_ROW ? line->input : line->id,
                         .cells = (const char *const *)line->cells.items,
                         .json = line->json,
                         .piece = line->piece.number ? &line->piece : NULL,
                         .size_bytes = line->size_bytes,
                         .mtime_ns = line->mtime_ns,
                         .line = line->line,
                         .kind = (uint8_t)line->kind};
}

void tasks_add_line(struct strbuf *out, const struct tasklist *tasks, const struct task *task)
{
    struct task_line line = line_of(tasks, task);
    line.size_bytes = task->size_bytes;
    line.mtime_ns = task->mtime_ns;
    line.line = task->line;
    line_add(out, "task", &task_codec, &line);
}

const struct task *tasks_read_line(const struct line *line, struct tasklist *tasks)
{
    AUTO(arena_free) struct arena cells = {0};
    struct task_line fields;
    if (line->damaged || !line_is(line, "task") ||
        !codec_read(line->text, &task_codec, &fields, true, &cells) || !fields.id ||
        fields.cells.count != tasks->columns.count)
        return NULL;
    struct task task = task_of(&fields);
    return tasklist_add(tasks, &task);
}

/* Appends the line that gives the task at `position`. Returns how many tasks it gives. */
static size_t add_next_line(struct strbuf *out, const struct tasklist *tasks,
                            const uint32_t *in_base, size_t position)
{
    if (!in_base || in_base[position] == MAP_MISSING) {
        struct task_line line = line_of(tasks, &tasks->items[position]);
        line_add(out, "task", &task_codec, &line);
        return 1;
    }
    struct task_range range = {in_base[position], 1};
    while (position + range.count < tasks->count &&
           in_base[position + range.count] == range.from + range.count)
        range.count++;
    line_add(out, "copy", &range_codec, &range);
    return range.count;
}

bool task_file_write(int dir, const char *digest, const struct tasklist *tasks, const char *base,
                     const uint32_t *in_base)
{
    AUTO(str_free) char *name = str_printf("%s.jsonl", digest);
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!atomic_file_open_at(&file, dir, 0644))
        return false;
    line_add(&text, "columns", &head_codec,
             &(struct task_file_head){tasks->columns, base, (uint32_t)tasks->count});
    for (size_t position = 0; position < tasks->count;) {
        position += add_next_line(&text, tasks, base ? in_base : NULL, position);
        if (text.length < CHUNK_BYTES)
            continue;
        if (!fd_write_all(file.fd, text.data, text.length))
            return false;
        strbuf_resize(&text, 0);
    }
    return fd_write_all(file.fd, text.data, text.length) && atomic_file_commit_at(&file, name);
}

bool task_file_is_digest(const char *text)
{
    size_t length = text ? strspn(text, "0123456789abcdef") : 0;
    return length && length <= MAX_DIGEST_LENGTH && !text[length];
}

static int open_file(const struct ledger *ledger, const char *digest)
{
    AUTO(str_free) char *path = str_printf("tasks/%s.jsonl", digest);
    return safe_file(rundir_fd(ledger_rundir(ledger)), path, O_RDONLY, 0);
}

bool task_file_read_head(const struct ledger *ledger, const char *digest,
                         struct task_file_head *head, struct arena *arena)
{
    AUTO(fd_close) int fd = open_file(ledger, digest);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct line line;
    if (fd >= 0 && lines_next(&lines, &line) && !line.damaged && line_is(&line, "columns") &&
        codec_read(arena_dup(arena, line.text), &head_codec, head, true, arena) &&
        (!head->base || task_file_is_digest(head->base)))
        return true;
    *head = (struct task_file_head){0};
    return false;
}

static void warn(struct ledger *ledger, const char *digest, size_t line, int code)
{
    AUTO(str_free) char *path = str_printf("tasks/%s.jsonl", digest);
    struct error *warning = ledger_add_warning(ledger);
    if (!warning)
        return;
    errno = code;
    if (code) {
        rundir_error(warning, "read", rundir_root(ledger_rundir(ledger)), path);
    } else {
        error_write_what(warning, "a line of a task list is damaged, and is left out");
        error_where(warning, "%s/%s:%zu", rundir_root(ledger_rundir(ledger)), path, line);
        error_hint(warning, "delete that file, and the same command will write it again");
    }
    error_note(warning, "tasks that never started may be missing from what is shown");
}

static bool visit_line(const struct line *line, const struct task_file_visitor *visitor)
{
    AUTO(arena_free) struct arena arena = {0};
    if (line_is(line, "task")) {
        struct task_line fields;
        if (!codec_read(line->text, &task_codec, &fields, !visitor->ids_only, &arena) || !fields.id)
            return false;
        struct task task = task_of(&fields);
        visitor->task(visitor->context, &task, fields.cells.count);
    } else if (visitor->copy && line_is(line, "copy")) {
        struct task_range range;
        if (!codec_read(line->text, &range_codec, &range, true, &arena))
            return false;
        visitor->copy(visitor->context, range);
    }
    return true;
}

bool task_file_read(struct ledger *ledger, const char *digest,
                    const struct task_file_visitor *visitor)
{
    AUTO(fd_close) int fd = open_file(ledger, digest);
    AUTO(lines_free) struct lines lines = {.fd = fd, .error = fd < 0 ? errno : 0};
    bool is_whole = true;
    for (struct line line; fd >= 0 && lines_next(&lines, &line);) {
        if (!line.damaged && visit_line(&line, visitor))
            continue;
        warn(ledger, digest, lines.number, 0);
        is_whole = false;
    }
    if (!lines.error && lines.taken == lines.buffer.length)
        return is_whole;
    warn(ledger, digest, lines.number + 1, lines.error);
    return false;
}
