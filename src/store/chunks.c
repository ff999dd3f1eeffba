#include "store/chunks.h"

#include <errno.h>
#include <unistd.h>

#include "os/atomic_file.h"
#include "os/file.h"
#include "os/safe_path.h"
#include "store/private_files.h"
#include "store/record.h"
#include "store/tasks.h"

/* A chunk is a `chunk` line, then a `task` and an `attempt` line for each of its attempts. The
 * latter is followed by a `member` and a `task` line for each of its members. */

/* clang-format off */
static const struct codec_field chunk_fields[] = {
    FIELD(struct chunk, "job", job, UINT32),
    FIELD(struct chunk, "size", size, OBJECT, .codec = &record_request_codec),
    FIELD(struct chunk, "slots", slots, UINT32),
    FIELD(struct chunk, "more", more, BOOL),
};

static const struct codec_field member_fields[] = {
    FIELD(struct member, "probes", probes, PAIRS),
    FIELD(struct member, "upstream", upstream, PAIRS),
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
    OF_ATTEMPT("whole_card", whole_gpu, BOOL),
    OF_ATTEMPT("vram_is_guess", vram_is_guess, BOOL),
    OF_ATTEMPT("cut_off", cut_off_s, FLOAT, .decimals = 3),
    OF_ATTEMPT("why", why, TEXT),
    OF_ATTEMPT("shrunk", shrunk, PAIRS),
    OF_ATTEMPT("probes", probes, PAIRS),
    OF_ATTEMPT("upstream", upstream, PAIRS),
    OF_ATTEMPT("batch", batch, LIST, .codec = &record_batch_codec),
    OF_ATTEMPT("members_hash", members_hash, HASH),
};
/* clang-format on */

static const struct codec chunk_codec = CODEC(struct chunk, chunk_fields, NULL);
static const struct codec member_codec = CODEC(struct member, member_fields, NULL);
static const struct codec attempt_codec = CODEC(struct attempt_spec, attempt_fields, NULL);

static char *chunks_name(uint32_t run_number, uint32_t first)
{
    return str_printf("%u.%u.chunks", run_number, first);
}

static void add_chunk(struct strbuf *text, const struct tasklist *tasks, const struct chunk *chunk)
{
    line_add(text, "chunk", &chunk_codec, chunk);
    for (size_t i = 0; i < chunk->count; i++) {
        tasks_add_line(text, tasks, chunk->attempts[i]->task);
        line_add(text, "attempt", &attempt_codec, chunk->attempts[i]);
        const struct members *members = &chunk->attempts[i]->members;
        for (size_t k = 0; k < members->count; k++) {
            line_add(text, "member", &member_codec, &members->items[k]);
            tasks_add_line(text, tasks, members->items[k].task);
        }
    }
}

bool chunks_write(const struct rundir *rundir, uint32_t run_number, const struct tasklist *tasks,
                  const struct chunk *chunks, size_t count, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *name = chunks_name(run_number, chunks[0].job);
    for (size_t i = 0; i < count; i++)
        add_chunk(&text, tasks, &chunks[i]);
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

/* `line` is its `member` line. */
static bool read_member(struct lines *lines, struct line line, struct loaded_chunk *chunk)
{
    struct arena *arena = &chunk->members.arena;
    struct members *members = chunk->count ? &chunk->attempts[chunk->count - 1].members : NULL;
    size_t count = chunk->members.count;
    return members && !line.damaged &&
           codec_read(arena_dup(arena, line.text), &member_codec,
                      ARRAY_PUSH(members->items, members->count), true, arena) &&
           lines_next(lines, &line) && tasks_read_line(&line, &chunk->members) &&
           chunk->members.count > count;
}

static bool read_attempts(struct lines *lines, struct loaded_chunk *chunk)
{
    struct arena *arena = &chunk->tasks.arena;
    for (struct line line; lines_next(lines, &line) && !line_is(&line, "chunk");)
        if (line_is(&line, "member")
                ? !read_member(lines, line, chunk)
                : !tasks_read_line(&line, &chunk->tasks) || !lines_next(lines, &line) ||
                      line.damaged ||
                      !codec_read(arena_dup(arena, line.text), &attempt_codec,
                                  ARRAY_PUSH(chunk->attempts, chunk->count), true, arena))
            return false;
    if (lines->error || chunk->count != chunk->tasks.count)
        return false;
    for (size_t i = 0, member = 0; i < chunk->count; i++) {
        chunk->attempts[i].task = &chunk->tasks.items[i];
        for (size_t k = 0; k < chunk->attempts[i].members.count; k++)
            chunk->attempts[i].members.items[k].task = &chunk->members.items[member++];
    }
    return true;
}

static bool read_chunk(const struct rundir *rundir, const char *name, uint32_t job,
                       const struct strvec *columns, struct loaded_chunk *chunk, struct error *err)
{
    AUTO(fd_close) int fd = private_file_open(rundir, name, err);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct chunk head;
    if (fd < 0)
        return false;
    strvec_extend(&chunk->tasks.columns, columns);
    strvec_extend(&chunk->members.columns, columns);
    if (!find_chunk(&lines, job, &head) || !read_attempts(&lines, chunk))
        return private_file_damaged(rundir, name, err);
    chunk->size = head.size;
    chunk->slots = head.slots;
    chunk->more = head.more;
    return true;
}

bool chunks_read(const struct rundir *rundir, uint32_t run_number, uint32_t first, uint32_t job,
                 const struct strvec *columns, struct loaded_chunk *chunk, struct error *err)
{
    AUTO(str_free) char *name = chunks_name(run_number, first);
    return read_chunk(rundir, name, job, columns, chunk, err);
}

/* Beneath jobs/. */
static char *name_at(struct chunk_address at, const char *suffix)
{
    return str_printf("%u.%u/%u.%s", at.run_number, at.job, at.number, suffix);
}

/* Opening the job's folder makes an NFS client drop what it has cached of it. */
static int open_folder(const struct rundir *rundir, struct chunk_address at, bool create)
{
    AUTO(str_free) char *name = str_printf("%u.%u", at.run_number, at.job);
    AUTO(str_free) char *path = private_file_place(rundir, name);
    return safe_dir(rundir_fd(rundir), path, create);
}

static enum chunk_claim claim_as(const struct rundir *rundir, int folder, const char *name,
                                 const char *word, struct error *err)
{
    AUTO(strbuf_free) struct strbuf content = {0};
    AUTO(str_free) char *path = private_file_place(rundir, name);
    strbuf_puts(&content, word);
    if (folder >= 0 && atomic_file_claim(folder, path_base(name), &content, 0644))
        return CLAIM_WON;
    if (errno == EEXIST)
        return CLAIM_LOST;
    rundir_error(err, "create", rundir_root(rundir), path);
    return CLAIM_FAILED;
}

bool chunks_offer(const struct rundir *rundir, struct chunk_address at,
                  const struct tasklist *tasks, const struct chunk *chunk, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *name = name_at(at, "chunk");
    add_chunk(&text, tasks, chunk);
    return private_file_write(rundir, name, text.data, text.length, false, err);
}

enum chunk_claim chunks_claim(const struct rundir *rundir, struct chunk_address at,
                              const struct strvec *columns, struct loaded_chunk *chunk,
                              struct error *err)
{
    AUTO(fd_close) int folder = open_folder(rundir, at, false);
    AUTO(str_free) char *name = name_at(at, "chunk");
    AUTO(str_free) char *claim = name_at(at, "claim");
    if (folder < 0)
        return CLAIM_ABSENT;
    if (!safe_has(folder, path_base(name)))
        return safe_has(folder, path_base(claim)) ? CLAIM_LOST : CLAIM_ABSENT;
    enum chunk_claim result = claim_as(rundir, folder, claim, "claimed\n", err);
    if (result == CLAIM_WON && !read_chunk(rundir, name, at.job, columns, chunk, err))
        return CLAIM_FAILED;
    if (result != CLAIM_FAILED)
        unlinkat(folder, path_base(name), 0); /* the claim alone says all that is left to say */
    return result;
}

enum chunk_claim chunks_revoke(const struct rundir *rundir, struct chunk_address at,
                               struct error *err)
{
    static const char revoked[] = "revoked\n";
    AUTO(error_clear) struct error unread = {0};
    AUTO(strbuf_free) struct strbuf content = {0};
    AUTO(str_free) char *claim = name_at(at, "claim");
    AUTO(fd_close) int folder = open_folder(rundir, at, true);
    enum chunk_claim result = claim_as(rundir, folder, claim, revoked, err);
    bool was_revoked = result == CLAIM_LOST &&
                       private_file_read(rundir, claim, &content, &unread) &&
                       str_equal(content.data, revoked);
    return was_revoked ? CLAIM_WON : result;
}

void chunks_remove_later(const struct rundir *rundir, uint32_t run_number, uint32_t job)
{
    AUTO(str_free) char *name = str_printf("%u.%u", run_number, job);
    AUTO(str_free) char *path = private_file_place(rundir, name);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int jobs = safe_dir(rundir_fd(rundir), parent, false);
    if (jobs >= 0)
        safe_remove(jobs, name);
}

void loaded_chunk_free(struct loaded_chunk *chunk)
{
    for (size_t i = 0; i < chunk->count; i++)
        free(chunk->attempts[i].members.items);
    tasklist_free(&chunk->members);
    free(chunk->attempts);
    tasklist_free(&chunk->tasks);
}
