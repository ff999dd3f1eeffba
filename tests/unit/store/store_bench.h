/* What the tests of the store share. */
#pragma once

#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/show.h"
#include "base/text.h"
#include "os/file.h"
#include "os/safe_path.h"
#include "store/claim.h"
#include "store/journal.h"
#include "store/record.h"
#include "store/tasks.h"

/* A run directory with one campaign, and what a test has open of it. */
struct bench {
    char *dir;
    struct ledger *ledger;
    struct journal *journal;
    struct error err;
};

static inline void reopen(struct bench *b)
{
    assert_true(journal_close(STEAL(b->journal), STOPPED_FAILED, NULL, &b->err));
    ledger_close(b->ledger);
    b->ledger = ledger_open(b->dir, "c", &b->err);
    assert_non_null(b->ledger);
}

static inline struct bench bench_open(void)
{
    struct bench b = {.dir = str_dup("/tmp/snug-store-XXXXXX")};
    assert_non_null(mkdtemp(b.dir));
    reopen(&b);
    return b;
}

static inline void bench_close(struct bench *b)
{
    journal_close(b->journal, STOPPED_FAILED, NULL, &b->err);
    ledger_close(b->ledger);
    error_clear(&b->err);
    assert_true(safe_remove(AT_FDCWD, b->dir));
    free(b->dir);
}

#define BENCH(name) AUTO(bench_close) struct bench name = bench_open()

/* Another process's view of the same directory. */
static inline struct bench bench_beside(const struct bench *first)
{
    struct bench b = {.dir = first->dir};
    reopen(&b);
    return b;
}

static inline void bench_leave(struct bench *b)
{
    journal_close(b->journal, STOPPED_FAILED, NULL, &b->err);
    ledger_close(b->ledger);
    error_clear(&b->err);
}

static inline bool claim_shard(struct bench *b, const char *ids, struct shard shard)
{
    AUTO(tasklist_free) struct tasklist tasks = {0};
    AUTO(strvec_free) struct strvec words = {0};
    strvec_split(&words, ids, ' ');
    for (size_t i = 0; i < words.count; i++)
        tasklist_add(&tasks, &(struct task){.id = words.items[i], .input = words.items[i]});
    error_clear(&b->err);
    b->journal =
        claim_run(b->ledger, &(struct claim){.header.shard = shard, .tasks = &tasks}, &b->err);
    return b->journal;
}

static inline void claim(struct bench *b, const char *ids)
{
    reopen(b);
    if (!claim_shard(b, ids, (struct shard){0}))
        fail_msg("%s", b->err.what);
}

static inline void append(struct bench *b, struct event event)
{
    if (!journal_append(b->journal, &event, &b->err))
        fail_msg("%s", b->err.what);
}

static inline struct event start_of(const char *id, uint32_t n)
{
    return (struct event){.kind = EVENT_START, .id = id, .n = n, .start.request = {GIB, .cpus = 2}};
}

static inline struct event end_of(const char *id, uint32_t n, enum status status)
{
    return (struct event){
        .kind = EVENT_END, .id = id, .n = n, .end = {status, .usage.elapsed_s = 1800}};
}

static inline enum status status_of(const struct ledger *ledger, const char *id)
{
    const struct history *history = ledger_find(ledger, id);
    return history ? history->status : STATUS_PENDING;
}

static inline char *path_of(const struct bench *b, const char *name)
{
    return str_printf("%s/c/%s", b->dir, name);
}

static inline void put_file(const struct bench *b, const char *name, const char *bytes,
                            size_t length)
{
    AUTO(str_free) char *path = path_of(b, name);
    AUTO(str_free) char *dir = path_dir(path);
    assert_true(file_make_dirs(dir, &(struct error){0}));
    unlink(path);
    AUTO(fd_close) int fd = open(path, O_WRONLY | O_CREAT, 0666);
    assert_true(fd_write_all(fd, bytes, length));
}

/* Appends a record to journal k.m, as another process would. */
static inline void put_record(const struct bench *b, uint32_t run_number, uint32_t job,
                              const struct event *event)
{
    AUTO(str_free)
    char *path = job ? str_printf("%s/c/journal/%u.%u.jsonl", b->dir, run_number, job)
                     : str_printf("%s/c/journal/%u.jsonl", b->dir, run_number);
    AUTO(str_free) char *dir = path_dir(path);
    AUTO(strbuf_free) struct strbuf line = {0};
    assert_true(file_make_dirs(dir, &(struct error){0}));
    AUTO(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    record_add(&line, event);
    assert_true(fd_write_all(fd, line.data, line.length));
}

static inline bool exists(const struct bench *b, const char *name)
{
    AUTO(str_free) char *path = path_of(b, name);
    return access(path, F_OK) == 0;
}

static inline struct strbuf get_file(const struct bench *b, const char *name)
{
    AUTO(str_free) char *path = path_of(b, name);
    struct strbuf bytes = {0};
    assert_true(file_read(path, &bytes, GIB, &(struct error){0}));
    return bytes;
}

/* A line for each task: its id, its status, and those of its attempts. */
static inline char *state_of(struct ledger *ledger)
{
    AUTO(tasklist_free) struct tasklist tasks = {0};
    struct strbuf text = {0};
    tasks_load(ledger, &tasks);
    for (size_t i = 0; i < tasks.count; i++) {
        const struct history *history = ledger_find(ledger, tasks.items[i].id);
        text_add_escaped(&text, tasks.items[i].id, strlen(tasks.items[i].id));
        strbuf_printf(&text, " %s", status_name(status_of(ledger, tasks.items[i].id)));
        for (uint32_t n = 1; n < history_next_n(history); n++)
            for (const struct attempt *a = history->last; a; a = a->previous)
                if (a->n == n)
                    strbuf_printf(&text, " %s", status_name(a->status));
        strbuf_putc(&text, '\n');
    }
    return strbuf_take(&text);
}

static inline void check_state(struct ledger *ledger, const char *want)
{
    AUTO(str_free) char *got = state_of(ledger);
    assert_string_equal(got, want);
}
