#include "store/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/thread.h"
#include "os/safe_path.h"
#include "store/event_defaults.h"
#include "store/journal_reader.h"
#include "store/liveness.h"
#include "store/outputs.h"

enum { SYNC_DELAY_MS = 50, LOOK_INTERVAL_MS = 500, RESERVE_BYTES = 1 << 17 };

struct journal {
    struct ledger *ledger;
    struct writer *writer;
    const char *path; /* beneath the campaign */
    int fd;
    struct strbuf line;

    double looked_s;
    uint32_t unseen_run; /* the first whose header we have not read */
    uint32_t successor;  /* or 0 */
    bool cancel_asked, cancel_told;

    pthread_t thread;
    int wake_fd;             /* -1 until the thread runs */
    pthread_mutex_t syncing; /* taken before `lock` */
    pthread_mutex_t lock;    /* guards writing, and what follows */
    int64_t size, synced, reserved;
    int failure; /* errno of the first failed write or sync */
    bool thread_knows, closing;
};

/* Sets blocks aside past the end, so that we can still record that a task has filled the disk. */
static void reserve(struct journal *journal)
{
    if (journal->size + RESERVE_BYTES / 2 < journal->reserved)
        return;
    journal->reserved = journal->size + RESERVE_BYTES;
    (void)fallocate(journal->fd, FALLOC_FL_KEEP_SIZE, journal->size, RESERVE_BYTES);
}

/* Needs the lock. A torn line is cut off again, so that a stop may still follow it. */
static bool write_line(struct journal *journal, const struct strbuf *line)
{
    if (fd_write_all(journal->fd, line->data, line->length)) {
        journal->size += (int64_t)line->length;
        reserve(journal);
        return true;
    }
    int code = errno;
    struct stat st;
    if (fstat(journal->fd, &st) == 0 && st.st_size == journal->size + (int64_t)line->length)
        journal->size = st.st_size;
    else if (ftruncate(journal->fd, journal->size) != 0)
        journal->size = -1;
    journal->failure = journal->failure ? journal->failure : code;
    return false;
}

/* Returns the journal's failure, or 0. */
static int sync_written(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    int64_t wanted = journal->size;
    pthread_mutex_unlock(&journal->lock);

    pthread_mutex_lock(&journal->syncing);
    pthread_mutex_lock(&journal->lock);
    if (journal->synced < wanted) {
        int64_t size = journal->size;
        pthread_mutex_unlock(&journal->lock);
        int code = TEMP_FAILURE_RETRY(fdatasync(journal->fd)) == 0 || errno == EINVAL ? 0 : errno;
        pthread_mutex_lock(&journal->lock);
        journal->synced = size;
        journal->failure = journal->failure ? journal->failure : code;
    }
    int failure = journal->failure;
    pthread_mutex_unlock(&journal->lock);
    pthread_mutex_unlock(&journal->syncing);
    return failure;
}

static bool await_wake(const struct journal *journal, int timeout_ms)
{
    eventfd_t count;
    return poll(&(struct pollfd){journal->wake_fd, POLLIN, 0}, 1, timeout_ms) > 0 &&
           eventfd_read(journal->wake_fd, &count) == 0;
}

static void beat(struct journal *journal)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    record_add(&line, &(struct event){.kind = EVENT_HEARTBEAT, .at_s = clock_wall_s()});
    pthread_mutex_lock(&journal->lock);
    if (!journal->failure)
        write_line(journal, &line);
    pthread_mutex_unlock(&journal->lock);
}

static bool is_closing(struct journal *journal, bool ready_for_more)
{
    pthread_mutex_lock(&journal->lock);
    bool closing = journal->closing;
    journal->thread_knows &= !ready_for_more;
    pthread_mutex_unlock(&journal->lock);
    return closing;
}

/* Heartbeats come from here, so that they go on while the coordinator is blocked on a full pipe. */
static void *keep_syncing(void *context)
{
    struct journal *journal = context;
    for (;;) {
        if (!await_wake(journal, HEARTBEAT_S * 1000))
            beat(journal);
        else if (!is_closing(journal, false))
            await_wake(journal, SYNC_DELAY_MS);
        if (is_closing(journal, true))
            return NULL;
        sync_written(journal);
    }
}

static bool start_thread(struct journal *journal)
{
    journal->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (journal->wake_fd >= 0 && !thread_start(&journal->thread, keep_syncing, journal))
        fd_close(&journal->wake_fd);
    return journal->wake_fd >= 0;
}

static void stop_thread(struct journal *journal)
{
    if (journal->wake_fd < 0)
        return;
    pthread_mutex_lock(&journal->lock);
    journal->closing = true;
    pthread_mutex_unlock(&journal->lock);
    eventfd_write(journal->wake_fd, 1);
    pthread_join(journal->thread, NULL);
    fd_close(&journal->wake_fd);
}

static void free_journal(struct journal *journal)
{
    fd_close(&journal->fd);
    strbuf_free(&journal->line);
    pthread_mutex_destroy(&journal->lock);
    pthread_mutex_destroy(&journal->syncing);
    free(journal);
}

static bool fail(const struct journal *journal, int code, struct error *err)
{
    errno = code;
    return rundir_error(err, "write", rundir_root(ledger_rundir(journal->ledger)), journal->path);
}

struct journal *journal_open(struct ledger *ledger, const struct event *header, size_t header_bytes,
                             struct error *err)
{
    struct writer *writer = ledger_writer(ledger, header->header.run_number, header->header.job);
    struct journal *journal = xmalloc(sizeof *journal);
    *journal = (struct journal){.ledger = ledger,
                                .writer = writer,
                                .path = journal_reader_path(writer->reader),
                                .fd = -1,
                                .unseen_run = writer->origin.run_number + 1,
                                .wake_fd = -1,
                                .syncing = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .size = (int64_t)header_bytes,
                                .synced = (int64_t)header_bytes};
    journal->fd =
        safe_file(rundir_fd(ledger_rundir(ledger)), journal->path, O_WRONLY | O_APPEND, 0);
    if (journal->fd >= 0)
        reserve(journal);
    if (journal->fd < 0 || !start_thread(journal)) {
        fail(journal, errno, err);
        free_journal(journal);
        return NULL;
    }
    ledger_add_own(ledger, writer, header, 0);
    return journal;
}

const struct origin *journal_origin(const struct journal *journal)
{
    return &journal->writer->origin;
}

static void look_for_successor(struct journal *journal)
{
    struct event other;
    for (uint32_t run_number = journal->unseen_run; !journal->successor; run_number++) {
        AUTO(arena_free) struct arena arena = {0};
        if (!rundir_read_header(rundir_fd(ledger_rundir(journal->ledger)), run_number, &other,
                                &arena))
            return;
        if (other.kind != EVENT_HEADER)
            continue;
        journal->unseen_run += run_number == journal->unseen_run;
        if (shard_overlaps(other.header.shard, journal->writer->header->shard))
            journal->successor = run_number;
    }
}

/* Looks for a request to cancel and for a successor, at most twice a second. The clock is one that
 * runs on while the machine sleeps, since that is when others take us for dead. */
static void look_around(struct journal *journal)
{
    double now_s = clock_read_s(CLOCK_BOOTTIME);
    if (now_s - journal->looked_s < LOOK_INTERVAL_MS / 1e3)
        return;
    journal->looked_s = now_s;
    AUTO(str_free) char *name = str_printf("%s.cancel", journal->writer->stem);
    /* Opening the directory makes an NFS client drop what it has cached of it. */
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(journal->ledger)), "journal", false);
    journal->cancel_asked |= safe_has(dir, name);
    if (!journal->writer->origin.job)
        look_for_successor(journal);
}

bool journal_is_superseded(struct journal *journal)
{
    journal->looked_s = 0;
    look_around(journal);
    return journal->successor;
}

bool journal_is_cancelled(struct journal *journal)
{
    journal->looked_s = 0;
    look_around(journal);
    return journal->cancel_asked;
}

static bool fail_superseded(const struct journal *journal, struct error *err)
{
    error_write_what(err, "another snug run has taken over the campaign '%s'",
                     ledger_name(journal->ledger));
    error_note(err,
               "it assumed that this one had died, and records its work in '%s/journal/%u.jsonl'",
               rundir_root(ledger_rundir(journal->ledger)), journal->successor);
    error_hint(err, "follow it with 'snug status --watch'");
    return false;
}

static void fill_defaults(struct journal *journal, struct event *event)
{
    if (event->at_s == 0)
        event->at_s = clock_wall_s();
    if (!event_kind_is_of_task(event->kind))
        return;
    const struct history *history = ledger_find(journal->ledger, event->id);
    event_defaults_fill(event, history, &journal->writer->origin);
    const struct attempt *attempt = history_attempt(history, event->n);
    if (event->kind != EVENT_END || !attempt || attempt->unended)
        return;
    const struct event *earlier = ledger_end_record(journal->ledger, attempt);
    if (earlier)
        event_defaults_correct(&event->end, &earlier->end);
}

/* Returns the journal's failure, or 0. After one, only a stop is still tried. */
static int append(struct journal *journal, const struct event *event)
{
    struct event whole = *event;
    fill_defaults(journal, &whole);
    journal->line.length = 0;
    record_add(&journal->line, &whole);

    pthread_mutex_lock(&journal->lock);
    int64_t offset = journal->size;
    bool may_write = !journal->failure || (event->kind == EVENT_STOP && offset >= 0);
    int failure = may_write && write_line(journal, &journal->line) ? 0 : journal->failure;
    if (!journal->thread_knows && !journal->closing)
        eventfd_write(journal->wake_fd, 1);
    journal->thread_knows = true;
    pthread_mutex_unlock(&journal->lock);

    if (!failure || event->kind == EVENT_STOP)
        ledger_add_own(journal->ledger, journal->writer, &whole, offset);
    return failure;
}

static uint64_t hash_of_files(const struct dep_list *files)
{
    uint64_t hash = 0;
    for (const struct dependency *dep = files->items; dep < files->items + files->count; dep++) {
        uint64_t parts[] = {hash, dep->role, dep->print.mark, dep->print.hash, dep->print.large};
        hash = XXH3_64bits_withSeed(dep->path, strlen(dep->path), XXH3_64bits(parts, sizeof parts));
    }
    return hash | 1;
}

/* Appends an end, after its shared dependencies unless those are on record already. */
static int append_end(struct journal *journal, const struct event *event)
{
    const struct dep_list *shared = &event->end.tracking.shared;
    struct event end = *event;
    uint64_t hash = end.end.tracking.shared_hash = shared->count ? hash_of_files(shared) : 0;
    int failure = 0;
    if (hash && !ledger_shared_files(journal->ledger, hash))
        failure = append(journal, &(struct event){.kind = EVENT_FILES, .files = {hash, *shared}});
    return failure ?: append(journal, &end);
}

bool journal_append(struct journal *journal, const struct event *event, struct error *err)
{
    look_around(journal);
    if (journal->successor)
        return fail_superseded(journal, err);
    int failure = event->kind == EVENT_END ? append_end(journal, event) : append(journal, event);
    return !failure || fail(journal, failure, err);
}

bool journal_sync(struct journal *journal, struct error *err)
{
    int failure = sync_written(journal);
    return !failure || fail(journal, failure, err);
}

enum journal_news journal_tick(struct journal *journal, struct error *err)
{
    look_around(journal);
    if (journal->successor) {
        fail_superseded(journal, err);
        return JOURNAL_SUPERSEDED;
    }
    pthread_mutex_lock(&journal->lock);
    int failure = journal->failure;
    pthread_mutex_unlock(&journal->lock);
    if (failure) {
        fail(journal, failure, err);
        return JOURNAL_FAILED;
    }
    bool is_news = journal->cancel_asked && !journal->cancel_told;
    journal->cancel_told = journal->cancel_asked;
    return is_news ? JOURNAL_CANCELLED : JOURNAL_QUIET;
}

static bool is_alone(const struct journal *journal)
{
    const struct ledger *ledger = journal->ledger;
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->liveness != LIVENESS_OVER &&
            ledger_run_at(ledger, i) != journal->writer)
            return false;
    for (size_t i = 0; i < ledger_job_count(ledger); i++)
        if (job_is_open(ledger_job_at(ledger, i)))
            return false;
    return !journal->writer->origin.job &&
           journal->unseen_run == journal->writer->origin.run_number + 1;
}

bool journal_close(struct journal *journal, enum stop_cause cause, const char *why,
                   struct error *err)
{
    if (!journal)
        return true;
    stop_thread(journal);
    if (is_alone(journal))
        outputs_drop_empty_folders(journal->ledger, journal->writer);
    if (journal->failure && cause == STOPPED_FINISHED)
        cause = STOPPED_FAILED;
    append(journal, &(struct event){.kind = EVENT_STOP, .stop = cause, .why = why});
    /* Gives back the reserve. If it stays, that is only a few idle blocks. */
    if (journal->size >= 0 && ftruncate(journal->fd, journal->size) == 0)
        journal->reserved = 0;
    int failure = sync_written(journal);
    if (failure && !err->what)
        fail(journal, failure, err);
    free_journal(journal);
    return !failure;
}
