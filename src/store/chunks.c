#include "store/chunks.h"

#include <unistd.h>

#include "os/file.h"
#include "store/private_files.h"
#include "store/record.h"
#include "store/tasks.h"

/* A chunk is a `chunk` line, then a `task` and an `attempt` line for each of its attempts. */

/* clang-format off */
static const struct codec_field chunk_fields[] = {
    FIELD(struct chunk, "job", job, UINT32),
    FIELD(struct chunk, "patience", patience_s, INT64),
};

#define OF_ATTEMPT(...) FIELD(struct attempt_spec, __VA_ARGS__)
static const struct codec_field attempt_fields[] = {
    OF_ATTEMPT("n", n, UINT32),
    OF_ATTEMPT("request", request, OBJECT, .codec = &record_request_codec),
    OF_ATTEMPT("ceiling", ceiling, OBJECT, .codec = &record_request_codec),
    OF_ATTEMPT("checkpoint_from", checkpoint.oldest, UINT32),
    OF_ATTEMPT("checkpoint_input", checkpoint.input_hash, HASH),
    OF_ATTEMPT("strict_time", strict_time, BOOL),
    OF_ATTEMPT("fresh_worker", fresh_worker, BOOL),
    OF_ATTEMPT("whole_card", whole_card, BOOL),
    OF_ATTEMPT("vram_is_guess", vram_is_guess, BOOL),
    OF_ATTEMPT("cut_off", cut_off_s, FLOAT, .decimals = 3),
    OF_ATTEMPT("why", why, TEXT),
    OF_ATTEMPT("shrunk", shrunk, PAIRS),
    OF_ATTEMPT("probes", probes, PAIRS),
    OF_ATTEMPT("upstream", upstream, PAIRS),
};
/* clang-format on */

static const struct codec chunk_codec = CODEC(struct chunk, chunk_fields, NULL);
static const struct codec attempt_codec = CODEC(struct attempt_spec, attempt_fields, NULL);

static char *chunks_name(uint32_t run_number, uint32_t first)
{
    return str_printf("%u.%u.chunks", run_number, first);
}

static bool damaged(const struct rundir *rundir, const char *name, struct error *err)
{
    AUTO(str_free) char *path = private_file_path(rundir, name);
    return error_set(err, "'%s' is damaged", path);
}

bool chunks_write(const struct rundir *rundir, uint32_t run_number, const struct tasklist *tasks,
                  const struct chunk *chunks, size_t count, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *name = chunks_name(run_number, chunks[0].job);
    for (const struct chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        line_add(&text, "chunk", &chunk_codec, chunk);
        for (size_t i = 0; i < chunk->count; i++) {
            tasks_add_line(&text, tasks, chunk->attempts[i]->task);
            line_add(&text, "attempt", &attempt_codec, chunk->attempts[i]);
        }
    }
    return private_file_write(rundir, name, text.data, text.length, false, err);
}

void chunks_remove(const struct rundir *rundir, uint32_t run_number, uint32_t first)
{
    AUTO(str_free) char *name = chunks_name(run_number, first);
    AUTO(str_free) char *path = private_file_path(rundir, name);
    unlink(path);
}

static bool find_chunk(struct lines *lines, uint32_t job, struct chunk *head)
{
    AUTO(arena_free) struct arena unused = {0};
    for (struct line line; lines_next(lines, &line);)
        if (!line.damaged && line_is(&line, "chunk") &&
            codec_read(line.text, &chunk_codec, head, true, &unused) && head->job == job)
            return true;
    return false;
}

static bool read_attempts(struct lines *lines, struct loaded_chunk *chunk)
{
    struct arena *arena = &chunk->tasks.arena;
    for (struct line line; lines_next(lines, &line) && !line_is(&line, "chunk");)
        if (!tasks_read_line(&line, &chunk->tasks) || !lines_next(lines, &line) || line.damaged ||
            !codec_read(arena_dup(arena, line.text), &attempt_codec,
                        ARRAY_PUSH(chunk->attempts, chunk->count), true, arena))
            return false;
    if (lines->error || chunk->count != chunk->tasks.count)
        return false;
    for (size_t i = 0; i < chunk->count; i++)
        chunk->attempts[i].task = &chunk->tasks.items[i];
    return true;
}

bool chunks_read(const struct rundir *rundir, uint32_t run_number, uint32_t first, uint32_t job,
                 const struct strvec *columns, struct loaded_chunk *chunk, struct error *err)
{
    AUTO(str_free) char *name = chunks_name(run_number, first);
    AUTO(fd_close) int fd = private_file_open(rundir, name, err);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct chunk head;
    if (fd < 0)
        return false;
    strvec_extend(&chunk->tasks.columns, columns);
    if (!find_chunk(&lines, job, &head) || !read_attempts(&lines, chunk))
        return damaged(rundir, name, err);
    chunk->patience_s = head.patience_s;
    return true;
}

void loaded_chunk_free(struct loaded_chunk *chunk)
{
    free(chunk->attempts);
    tasklist_free(&chunk->tasks);
}

bool chunks_write_tasks(const struct rundir *rundir, uint32_t run_number,
                        const struct tasklist *tasks, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *name = str_printf("%u.tasks", run_number);
    for (size_t i = 0; i < tasks->count; i++)
        tasks_add_line(&text, tasks, &tasks->items[i]);
    return private_file_write(rundir, name, text.data, text.length, false, err);
}

bool chunks_read_tasks(const struct rundir *rundir, uint32_t run_number, struct tasklist *tasks,
                       struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.tasks", run_number);
    AUTO(fd_close) int fd = private_file_open(rundir, name, err);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    for (struct line line; fd >= 0 && lines_next(&lines, &line);)
        if (!tasks_read_line(&line, tasks))
            return damaged(rundir, name, err);
    return fd >= 0;
}

bool chunks_write_choices(const struct rundir *rundir, uint32_t run_number, uint32_t job,
                          const uint8_t *choices, size_t count, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.%u.choices", run_number, job);
    return private_file_write(rundir, name, choices, count, false, err);
}

uint8_t *chunks_read_choices(const struct rundir *rundir, uint32_t run_number, uint32_t job,
                             size_t count, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.%u.choices", run_number, job);
    AUTO(strbuf_free) struct strbuf bytes = {0};
    bool whole = private_file_read(rundir, name, &bytes, err) &&
                 (bytes.length == count || damaged(rundir, name, err));
    return whole ? (uint8_t *)strbuf_take(&bytes) : NULL;
}
