/* Becoming a writer, and keeping another from becoming or staying one. */
#include "store/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "store/beneath.h"
#include "store/books.h"
#include "store/lists.h"
#include "store/names.h"
#include "store/process.h"

enum { WATCH_INTERVAL_NS = 250 * 1000 * 1000 };

/* Takes a journal's name with its first line. Fails with err->code EEXIST if it is taken. */
static bool put_first_line(struct ledger *ledger, uint32_t runner, uint32_t job,
                           const struct event *event, size_t *bytes, struct error *err)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    AUTO(str_free)
    char *path = job ? str_printf("journal/%u.%u.jsonl", runner, job)
                     : str_printf("journal/%u.jsonl", runner);
    record_add(&line, event);
    *bytes = line.length;
    AUTO(fd_close) int dir = beneath_dir(ledger->books->fd, "journal", true);
    if (dir >= 0 && (job || beneath_sync(ledger->books->fd)) &&
        beneath_claim(dir, path_base(path), &line))
        return true;
    /* rclone answers link() so. Going on without it is no remedy: there, a directory that is
     * renamed soon after it was written has files that cannot be read. */
    if (errno == EIO) {
        error_note(err,
                   "the disk is failing, or it is a mount of cloud storage, such as rclone's,");
        error_note(err, "which has no hard links and cannot rename a result safely");
        error_hint(err, "put the run directory (-d) on another disk, and copy the results later");
        errno = EIO;
    }
    return beneath_error(err, "create", ledger->books->root, path);
}

static struct journal *begin(struct ledger *ledger, const struct header *header, struct error *err)
{
    struct books *books = ledger->books;
    struct event event = {.kind = EVENT_HEADER, .at_s = clock_wall_s(), .header = *header};
    size_t bytes = 0;
    event.header.format = RECORD_FORMAT;
    event.header.process = books->self;
    if (books->root && !put_first_line(ledger, header->runner, header->job, &event, &bytes, err))
        return NULL;
    books->had_no_attempts = !beneath_has(books->fd, "attempts");
    return books_begin_journal(ledger, &event, bytes, err);
}

static bool refuse(const struct ledger *ledger, const struct writer *other, struct shard ours,
                   struct error *err)
{
    const struct header *header = other->header;
    const char *host = header->process.host ? header->process.host : "another host";
    if (header->shard.count > 1)
        error_write_what(err, "shard %u/%u of the campaign '%s' is already running",
                         header->shard.index, header->shard.count, ledger->name);
    else
        error_write_what(err, "the campaign '%s' is already running", ledger->name);
    error_note(err, "as process %" PRId64 " on %s%s%s, started %s ago", header->process.pid, host,
               header->job_id ? ", in job " : "", header->job_id ? header->job_id : "",
               show_seconds(MAX(clock_wall_s() - other->started_s, 0)).text);
    if (MAX(ours.count, 1) != MAX(header->shard.count, 1))
        error_note(err, "runs with different numbers of shards would share tasks");
    error_note(err, "nothing was started");
    error_hint(err, "wait for it to end ('snug status --watch'), or stop it with 'snug cancel'");
    err->code = EBUSY;
    return false;
}

static bool is_in_the_way(const struct writer *other, struct shard shard)
{
    return other->liveness != LIVENESS_OVER && other->header &&
           shard_overlaps(other->header->shard, shard);
}

bool journal_check_free(const struct ledger *ledger, struct shard shard, struct error *err)
{
    for (size_t i = 0; i < ledger->runner_count; i++) {
        const struct writer *other = ledger->runners[i];
        if (is_in_the_way(other, shard) && other->liveness == LIVENESS_LIVE)
            return refuse(ledger, other, shard, err);
    }
    return true;
}

/* Watches a runner that cannot be asked, until it writes something or has been silent too long. */
static bool watch(struct ledger *ledger, struct writer *other, const struct claim *claim,
                  struct error *err)
{
    int64_t offset = other->reading->offset;
    for (double asked_s = clock_now_s(); other->liveness == LIVENESS_UNKNOWN;) {
        double left_s = other->reading->grew_s + SILENCE_S - clock_now_s();
        if (other->reading->offset != offset ||
            (claim->waiting && !claim->waiting(claim->context, other, MAX(left_s, 0))))
            break;
        nanosleep(&(struct timespec){.tv_nsec = WATCH_INTERVAL_NS}, NULL);
        if (!books_read(ledger, other, err))
            return false;
        bool ask_again = clock_now_s() - asked_s >= HEARTBEAT_S;
        asked_s = ask_again ? clock_now_s() : asked_s;
        books_judge(ledger, other, ask_again ? &claim->oracle : NULL);
    }
    return true;
}

static bool wait_for_the_way(struct ledger *ledger, const struct claim *claim, struct error *err)
{
    struct shard shard = claim->header.shard;
    for (size_t i = 0; i < ledger->runner_count; i++) {
        struct writer *other = ledger->runners[i];
        books_judge(ledger, other, is_in_the_way(other, shard) ? &claim->oracle : NULL);
    }
    if (!journal_check_free(ledger, shard, err))
        return false;
    for (size_t i = 0; i < ledger->runner_count; i++) {
        struct writer *other = ledger->runners[i];
        if (is_in_the_way(other, shard) && !watch(ledger, other, claim, err))
            return false;
        if (is_in_the_way(other, shard))
            return refuse(ledger, other, shard, err);
    }
    return true;
}

/* Without hard links a journal exists before its header does. Its writer looks for a successor
 * once it has written that, and we look for the header once we have claimed: one of us sees the
 * other. */
static bool check_latecomers(struct ledger *ledger, struct shard shard, struct error *err)
{
    for (size_t i = 0; i < ledger->runner_count; i++) {
        struct writer *other = ledger->runners[i];
        if (other->header)
            continue;
        if (!books_read(ledger, other, err))
            return false;
        if (is_in_the_way(other, shard))
            return refuse(ledger, other, shard, err);
    }
    return true;
}

static uint32_t next_runner(const struct ledger *ledger)
{
    return ledger->runner_count ? ledger->runners[ledger->runner_count - 1]->origin.runner + 1 : 1;
}

static struct journal *try_claim(struct ledger *ledger, const struct claim *claim,
                                 struct error *err)
{
    if (!ledger_refresh(ledger, err) || !wait_for_the_way(ledger, claim, err) ||
        !books_open_root(ledger, true, err))
        return NULL;
    AUTO(str_free) char *digest = lists_store(ledger, claim->tasks, err);
    if (!digest)
        return NULL;
    AUTO(pairs_free) struct pairs names = {0};
    AUTO(str_free) char *cwd = realpath(".", NULL);
    AUTO(str_free) char *run_dir = realpath(ledger->dir, NULL);
    names_assign(ledger, claim->tasks, digest, &names);
    struct header header = claim->header;
    header.runner = next_runner(ledger);
    header.tasks = digest;
    header.names = names;
    header.cwd = cwd;
    header.cwd_mark = books_cwd_mark();
    header.run_dir = run_dir;
    struct journal *journal = begin(ledger, &header, err);
    if (!journal && err->code == EEXIST) /* a cached listing may not show it yet */
        books_writer(ledger, header.runner, 0);
    return journal;
}

struct journal *journal_claim(struct ledger *ledger, const struct claim *claim, struct error *err)
{
    struct books *books = ledger->books;
    if (!books->root) {
        struct header header = claim->header;
        header.runner = next_runner(ledger);
        return begin(ledger, &header, err);
    }
    books->own_job_id = books_text(books, claim->header.job_id);
    struct journal *journal;
    while (!(journal = try_claim(ledger, claim, err)) && err->code == EEXIST) {
        error_clear(err);
        if (!books_read(ledger, ledger->runners[ledger->runner_count - 1], err))
            return NULL;
    }
    if (journal && !check_latecomers(ledger, claim->header.shard, err)) {
        AUTO(error_clear) struct error ignored = {0};
        journal_close(STEAL(journal), STOPPED_FAILED, "another runner claimed at once", &ignored);
    }
    return journal;
}

struct journal *journal_claim_job(struct ledger *ledger, uint32_t runner, uint32_t job,
                                  const struct header *header, struct error *err)
{
    const struct origin *submitter = &books_writer(ledger, runner, 0)->origin;
    const struct pack *pack = ledger_pack(ledger, runner, job);
    struct header whole = *header;
    whole.runner = runner;
    whole.job = job;
    whole.command_hash = header->command_hash ? header->command_hash : submitter->command_hash;
    whole.program_hash = header->program_hash ? header->program_hash : submitter->program_hash;
    if (pack && (pack->begun || pack->revoked)) {
        errno = EEXIST;
        error_write_errno(err, "cannot claim job %u.%u", runner, job);
        return NULL;
    }
    return begin(ledger, &whole, err);
}

bool journal_revoke(struct ledger *ledger, uint32_t runner, uint32_t job, bool cancelled,
                    struct error *err)
{
    struct event event = {
        .kind = EVENT_REVOKE, .at_s = clock_wall_s(), .revoke = {RECORD_FORMAT, cancelled}};
    struct pack *pack = (struct pack *)books_writer(ledger, runner, job);
    size_t bytes;
    if (pack->begun || pack->revoked)
        return true;
    if (!ledger->books->root) {
        books_fold(ledger, &pack->writer, &event, 0);
        return true;
    }
    if (!put_first_line(ledger, runner, job, &event, &bytes, err)) {
        if (err->code != EEXIST)
            return false;
        error_clear(err);
        pack->begun = true; /* unless reading it shows otherwise */
    }
    return books_read(ledger, &pack->writer, err);
}

/* A journal is data, so the process that it names gets a signal only if it is writing it. */
static void signal_writer(const struct ledger *ledger, const struct writer *writer)
{
    const struct process *process = writer->header ? &writer->header->process : NULL;
    AUTO(fd_close) int fd = books_open_journal(ledger, writer);
    if (process && fd >= 0 && process_liveness(&ledger->books->self, process) == LIVENESS_LIVE &&
        process_holds(process, fd))
        kill((pid_t)process->pid, SIGINT);
}

bool journal_ask_cancel(struct ledger *ledger, const struct writer *writer, struct error *err)
{
    if (!ledger->books->root)
        return true;
    AUTO(str_free) char *path = str_printf("journal/%s.cancel", writer->reading->stem);
    AUTO(fd_close) int fd = beneath_file(ledger->books->fd, path, O_WRONLY | O_CREAT, 0666);
    int code = errno;
    /* On a full disk the signal may be all that works. */
    if (fd >= 0 || code == ENOSPC || code == EDQUOT)
        signal_writer(ledger, writer);
    errno = code;
    return fd >= 0 || beneath_error(err, "create", ledger->books->root, path);
}
