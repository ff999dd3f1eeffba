#include "store/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "os/atomic_file.h"
#include "os/safe_path.h"
#include "store/journal_reader.h"
#include "store/liveness.h"
#include "store/names.h"
#include "store/tasks.h"

enum { WATCH_INTERVAL_MS = 250, YIELD_PATIENCE_S = 120 };

/* Takes a journal's name with its first line. Fails with err->code EEXIST if it is taken. */
static bool put_first_line(struct ledger *ledger, uint32_t run_number, uint32_t number,
                           const struct event *event, size_t *bytes, struct error *err)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    AUTO(str_free)
    char *path = number ? str_printf("journal/%u.%u.jsonl", run_number, number)
                        : str_printf("journal/%u.jsonl", run_number);
    record_add(&line, event);
    *bytes = line.length;
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), "journal", true);
    if (dir >= 0 && (number || safe_sync(rundir_fd(ledger_rundir(ledger)))) &&
        atomic_file_claim(dir, path_base(path), &line, 0644))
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
    return rundir_error(err, "create", rundir_root(ledger_rundir(ledger)), path);
}

static struct journal *begin(struct ledger *ledger, const struct header *header, struct error *err)
{
    struct event event = {.kind = EVENT_HEADER, .at_s = clock_wall_s(), .header = *header};
    size_t bytes = 0;
    event.header.format = RECORD_FORMAT;
    event.header.process = *ledger_self(ledger);
    if (header->process.host)
        event.header.process.host = header->process.host;
    if (!put_first_line(ledger, header->run_number, header->job, &event, &bytes, err))
        return NULL;
    rundir_look_for_attempts(ledger_rundir(ledger));
    return journal_open(ledger, &event, bytes, err);
}

static bool refuse(const struct ledger *ledger, const struct writer *other, struct shard ours,
                   struct error *err)
{
    const struct header *header = other->header;
    const char *host = header->process.host ? header->process.host : "another host";
    if (header->shard.count > 1)
        error_write_what(err, "shard %u/%u of the campaign '%s' is already running",
                         header->shard.index, header->shard.count, ledger_name(ledger));
    else
        error_write_what(err, "the campaign '%s' is already running", ledger_name(ledger));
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

static bool blocks_shard(const struct writer *other, struct shard shard)
{
    return other->liveness != LIVENESS_OVER && other->header &&
           shard_overlaps(other->header->shard, shard);
}

bool claim_check_free(const struct ledger *ledger, struct shard shard, struct error *err)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *other = ledger_run_at(ledger, i);
        if (blocks_shard(other, shard) && other->liveness == LIVENESS_LIVE &&
            !other->header->continues)
            return refuse(ledger, other, shard, err);
    }
    return true;
}

/* Watches a coordinator that cannot be asked, until it writes something or has been silent too
 * long. */
static bool watch(struct ledger *ledger, struct writer *other, const struct claim *claim,
                  struct error *err)
{
    int64_t offset = journal_reader_offset(other->reader);
    for (double asked_s = clock_now_s(); other->liveness == LIVENESS_UNKNOWN;) {
        double left_s = SILENCE_S - journal_reader_quiet_s(other->reader);
        if (journal_reader_offset(other->reader) != offset ||
            (claim->waiting && !claim->waiting(claim->context, other, MAX(left_s, 0))))
            break;
        clock_sleep_s(WATCH_INTERVAL_MS / 1e3);
        if (!ledger_read_writer(ledger, other, err))
            return false;
        bool ask_again = clock_now_s() - asked_s >= HEARTBEAT_S;
        asked_s = ask_again ? clock_now_s() : asked_s;
        ledger_judge_writer(ledger, other, claim->header.job_id, ask_again ? &claim->jobs : NULL);
    }
    return true;
}

static bool ask(const struct ledger *ledger, const struct writer *writer, const char *request)
{
    AUTO(str_free) char *path = str_printf("journal/%s.%s", writer->stem, request);
    AUTO(fd_close)
    int fd = safe_file(rundir_fd(ledger_rundir(ledger)), path, O_WRONLY | O_CREAT, 0666);
    return fd >= 0;
}

bool claim_ask_to_yield(const struct ledger *ledger, const struct writer *writer)
{
    return ask(ledger, writer, "yield");
}

bool claim_is_asked_to_yield(const struct ledger *ledger, uint32_t run_number, uint32_t number)
{
    AUTO(str_free)
    char *name =
        number ? str_printf("%u.%u.yield", run_number, number) : str_printf("%u.yield", run_number);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), "journal", false);
    return dir >= 0 && safe_has(dir, name);
}

/* Asks a later coordinator of a detached run to stop, and waits until it has. */
static bool await_yield(struct ledger *ledger, struct writer *other, const struct claim *claim,
                        struct error *err)
{
    double began_s = clock_now_s(), judged_s = began_s;
    if (!claim_ask_to_yield(ledger, other))
        return true;
    while (other->liveness != LIVENESS_OVER && clock_now_s() < began_s + YIELD_PATIENCE_S) {
        clock_sleep_s(WATCH_INTERVAL_MS / 1e3);
        if (!ledger_refresh(ledger, err))
            return false;
        if (clock_now_s() - judged_s >= HEARTBEAT_S) {
            judged_s = clock_now_s();
            ledger_judge_writer(ledger, other, claim->header.job_id, &claim->jobs);
        }
    }
    return true;
}

/* A detached run's orders hold only until the user starts another run. */
static bool check_not_taken_over(const struct ledger *ledger, const struct header *ours,
                                 struct error *err)
{
    for (size_t i = 0; ours->continues && i < ledger_run_count(ledger); i++) {
        const struct header *other = ledger_run_at(ledger, i)->header;
        if (other && other->run_number > ours->continues && other->continues != ours->continues &&
            shard_overlaps(other->shard, ours->shard))
            return error_set(err, "a later run has taken over, so this job does not go on with it");
    }
    return true;
}

static bool await_overlapping_runs(struct ledger *ledger, const struct claim *claim,
                                   struct error *err)
{
    struct shard shard = claim->header.shard;
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        struct writer *other = ledger_run_at(ledger, i);
        ledger_judge_writer(ledger, other, claim->header.job_id,
                            blocks_shard(other, shard) ? &claim->jobs : NULL);
        if (blocks_shard(other, shard) && other->header->continues && !claim->header.continues &&
            !await_yield(ledger, other, claim, err))
            return false;
    }
    if (!check_not_taken_over(ledger, &claim->header, err) || !claim_check_free(ledger, shard, err))
        return false;
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        struct writer *other = ledger_run_at(ledger, i);
        if (blocks_shard(other, shard) && !watch(ledger, other, claim, err))
            return false;
        if (blocks_shard(other, shard))
            return refuse(ledger, other, shard, err);
    }
    return true;
}

/* Without hard links a journal exists before its header does. Its writer looks for a successor
 * once it has written that, and we look for the header once we have claimed: one of us sees the
 * other. */
static bool check_latecomers(struct ledger *ledger, struct shard shard, struct error *err)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        struct writer *other = ledger_run_at(ledger, i);
        if (other->header)
            continue;
        if (!ledger_read_writer(ledger, other, err))
            return false;
        if (blocks_shard(other, shard))
            return refuse(ledger, other, shard, err);
    }
    return true;
}

static uint32_t next_run_number(const struct ledger *ledger)
{
    return ledger_run_count(ledger)
               ? ledger_run_at(ledger, ledger_run_count(ledger) - 1)->origin.run_number + 1
               : 1;
}

static struct journal *try_claim(struct ledger *ledger, const struct claim *claim,
                                 struct error *err)
{
    if (!ledger_refresh(ledger, err) || !await_overlapping_runs(ledger, claim, err) ||
        !rundir_attach(ledger_rundir(ledger), true, err))
        return NULL;
    AUTO(str_free) char *digest = tasks_store(ledger, claim->tasks, err);
    if (!digest)
        return NULL;
    AUTO(pairs_free) struct pairs names = {0};
    AUTO(str_free) char *cwd = realpath(".", NULL);
    AUTO(str_free) char *run_dir = realpath(ledger_dir(ledger), NULL);
    names_assign(ledger, claim->tasks, digest, &names);
    struct header header = claim->header;
    header.run_number = next_run_number(ledger);
    header.tasks = digest;
    header.names = names;
    header.cwd = cwd;
    header.cwd_mark = rundir_cwd_mark();
    header.run_dir = run_dir;
    struct journal *journal = begin(ledger, &header, err);
    if (!journal && err->code == EEXIST) /* a cached listing may not show it yet */
        ledger_writer(ledger, header.run_number, 0);
    return journal;
}

struct journal *claim_run(struct ledger *ledger, const struct claim *claim, struct error *err)
{
    struct journal *journal;
    while (!(journal = try_claim(ledger, claim, err)) && err->code == EEXIST) {
        error_clear(err);
        if (!ledger_read_writer(ledger, ledger_run_at(ledger, ledger_run_count(ledger) - 1), err))
            return NULL;
    }
    if (journal && !check_latecomers(ledger, claim->header.shard, err)) {
        AUTO(error_clear) struct error ignored = {0};
        journal_close(STEAL(journal), STOPPED_FAILED, "another snug run began at the same moment",
                      &ignored);
    }
    return journal;
}

struct journal *claim_job(struct ledger *ledger, uint32_t run_number, uint32_t number,
                          const struct header *header, struct error *err)
{
    const struct origin *submitter = &ledger_writer(ledger, run_number, 0)->origin;
    const struct job *job = ledger_job(ledger, run_number, number);
    struct header whole = *header;
    whole.run_number = run_number;
    whole.job = number;
    whole.command_hash = header->command_hash ? header->command_hash : submitter->command_hash;
    whole.program_hash = header->program_hash ? header->program_hash : submitter->program_hash;
    if (job && (job->begun || job->revoked)) {
        errno = EEXIST;
        error_write_errno(err, "cannot claim job %u.%u", run_number, number);
        return NULL;
    }
    return begin(ledger, &whole, err);
}

bool claim_revoke_job(struct ledger *ledger, const struct job *job, bool cancelled,
                      struct error *err)
{
    struct event event = {
        .kind = EVENT_REVOKE, .at_s = clock_wall_s(), .revoke = {RECORD_FORMAT, cancelled}};
    const struct origin *origin = &job->writer.origin;
    struct writer *writer = ledger_writer(ledger, origin->run_number, origin->job);
    size_t bytes;
    if (job->begun || job->revoked)
        return true;
    if (!put_first_line(ledger, origin->run_number, origin->job, &event, &bytes, err)) {
        if (err->code != EEXIST)
            return false;
        error_clear(err);
        writer->job->begun = true; /* unless reading it shows otherwise */
    }
    return ledger_read_writer(ledger, writer, err);
}

/* Sends SIGINT to the process that a journal names, but only if it has that journal open: anyone
 * who can write to the directory can name any process. */
static void signal_writer(const struct ledger *ledger, const struct writer *writer)
{
    const struct process *process = writer->header ? &writer->header->process : NULL;
    AUTO(fd_close) int fd = journal_reader_open(writer->reader);
    if (process && fd >= 0 && liveness_holds_file(process, ledger_self(ledger), fd))
        kill((pid_t)process->pid, SIGINT);
}

bool claim_ask_cancel(struct ledger *ledger, const struct writer *writer, struct error *err)
{
    AUTO(str_free) char *path = str_printf("journal/%s.cancel", writer->stem);
    bool asked = ask(ledger, writer, "cancel");
    int code = errno;
    /* On a full disk the signal may be all that works. */
    if (asked || code == ENOSPC || code == EDQUOT)
        signal_writer(ledger, writer);
    errno = code;
    return asked || rundir_error(err, "create", rundir_root(ledger_rundir(ledger)), path);
}
