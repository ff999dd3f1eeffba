#include "store/ledger.h"

#include "base/map.h"
#include "store/journal_reader.h"
#include "store/liveness.h"
#include "store/shared_files.h"
#include "store/submissions.h"

enum { MAX_WARNINGS = 20 };

struct ledger {
    char *dir, *name;
    struct rundir *rundir;
    const struct header *latest;
    struct writer **runs; /* by number */
    size_t run_count;
    struct job **jobs;
    size_t job_count;
    struct error *warnings;
    size_t warning_count;
    struct arena arena;
    struct process self;
    struct replay *replay;
    struct record_cache *records;
    struct writer **writers;
    size_t writer_count;
    struct map stems; /* to positions in `writers` */
    struct map names; /* from each id whose directory is not the default, into `directories` */
    struct strvec directories;
    struct submissions *submissions;
    struct shared_files *shared;
};

const char *ledger_dir(const struct ledger *ledger)
{
    return ledger->dir;
}

const char *ledger_name(const struct ledger *ledger)
{
    return ledger->name;
}

struct rundir *ledger_rundir(const struct ledger *ledger)
{
    return ledger->rundir;
}

const struct header *ledger_latest(const struct ledger *ledger)
{
    return ledger->latest;
}

size_t ledger_run_count(const struct ledger *ledger)
{
    return ledger->run_count;
}

struct writer *ledger_run_at(const struct ledger *ledger, size_t index)
{
    return ledger->runs[index];
}

size_t ledger_submission_count(const struct ledger *ledger)
{
    return submissions_count(ledger->submissions);
}

const struct submission *ledger_submission_at(const struct ledger *ledger, size_t index)
{
    return submissions_at(ledger->submissions, index);
}

size_t ledger_job_count(const struct ledger *ledger)
{
    return ledger->job_count;
}

const struct job *ledger_job_at(const struct ledger *ledger, size_t index)
{
    return ledger->jobs[index];
}

size_t ledger_warning_count(const struct ledger *ledger)
{
    return ledger->warning_count;
}

const struct error *ledger_warning_at(const struct ledger *ledger, size_t index)
{
    return &ledger->warnings[index];
}

const struct dep_list *ledger_shared_files(const struct ledger *ledger, uint64_t hash)
{
    return shared_files_find(ledger->shared, hash);
}

uint64_t ledger_changes(const struct ledger *ledger)
{
    return replay_changes(ledger->replay);
}

size_t ledger_count(const struct ledger *ledger)
{
    return replay_count(ledger->replay);
}

const struct history *ledger_at(const struct ledger *ledger, size_t index)
{
    return replay_at(ledger->replay, index);
}

const struct history *ledger_find(const struct ledger *ledger, const char *id)
{
    return replay_find(ledger->replay, id);
}

const struct process *ledger_self(const struct ledger *ledger)
{
    return &ledger->self;
}

const char *ledger_recorded_name(const struct ledger *ledger, const char *id)
{
    uint32_t at = map_get(&ledger->names, id);
    return at == MAP_MISSING ? NULL : ledger->directories.items[at];
}

struct error *ledger_add_warning(struct ledger *ledger)
{
    if (ledger->warning_count == MAX_WARNINGS)
        return NULL;
    struct error *warning = ARRAY_PUSH(ledger->warnings, ledger->warning_count);
    if (ledger->warning_count == MAX_WARNINGS)
        error_note(warning, "any further damage is not listed");
    return warning;
}

struct stem {
    char text[24];
};

static struct stem stem_of(uint32_t run_number, uint32_t number)
{
    struct stem stem;
    if (number)
        snprintf(stem.text, sizeof stem.text, "%u.%u", run_number, number);
    else
        snprintf(stem.text, sizeof stem.text, "%u", run_number);
    return stem;
}

static struct writer *find_writer(const struct ledger *ledger, const char *stem)
{
    uint32_t index = map_get(&ledger->stems, stem);
    return index == MAP_MISSING ? NULL : ledger->writers[index];
}

static struct writer *add_run(struct ledger *ledger, uint32_t run_number)
{
    struct writer **at = ARRAY_PUSH(ledger->runs, ledger->run_count);
    for (; at > ledger->runs && at[-1]->origin.run_number > run_number; at--)
        at[0] = at[-1];
    return *at = arena_alloc(&ledger->arena, sizeof(struct writer));
}

static struct writer *add_job(struct ledger *ledger)
{
    struct job *job = arena_alloc(&ledger->arena, sizeof *job);
    *ARRAY_PUSH(ledger->jobs, ledger->job_count) = job;
    job->writer.job = job;
    return &job->writer;
}

struct writer *ledger_writer(struct ledger *ledger, uint32_t run_number, uint32_t number)
{
    struct stem stem = stem_of(run_number, number);
    struct writer *writer = find_writer(ledger, stem.text);
    if (writer)
        return writer;
    writer = number ? add_job(ledger) : add_run(ledger, run_number);
    writer->origin = (struct origin){.run_number = run_number,
                                     .job = number,
                                     .index = (uint32_t)ledger->writer_count,
                                     .writer = writer};
    writer->stem = arena_dup(&ledger->arena, stem.text);
    writer->reader = journal_reader_new(ledger->rundir, stem.text, &ledger->arena);
    map_add(&ledger->stems, writer->stem, (uint32_t)ledger->writer_count);
    return *ARRAY_PUSH(ledger->writers, ledger->writer_count) = writer;
}

const struct header *ledger_header(const struct ledger *ledger, uint32_t run_number)
{
    const struct writer *writer = find_writer(ledger, stem_of(run_number, 0).text);
    return writer ? writer->header : NULL;
}

const struct job *ledger_job(const struct ledger *ledger, uint32_t run_number, uint32_t number)
{
    const struct writer *writer = find_writer(ledger, stem_of(run_number, number).text);
    return writer ? writer->job : NULL;
}

static void end_writer(struct ledger *ledger, struct writer *writer)
{
    writer->liveness = LIVENESS_OVER;
    replay_writer_over(ledger->replay, writer);
}

/* Ends the earlier coordinators whose shard overlaps: the successor could claim only once they were
 * over. */
static void supersede_runs(struct ledger *ledger, const struct writer *successor)
{
    for (size_t i = 0; i < ledger->run_count && ledger->runs[i] != successor; i++) {
        struct writer *earlier = ledger->runs[i];
        if (earlier->liveness != LIVENESS_OVER && earlier->header &&
            shard_overlaps(earlier->header->shard, successor->header->shard))
            end_writer(ledger, earlier);
    }
}

static void apply_header(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    if (writer->header)
        return;
    struct header *header = record_copy_header(&event->header, &ledger->arena);
    header->run_number = writer->origin.run_number;
    header->job = writer->origin.job;
    writer->header = header;
    writer->started_s = event->at_s;
    writer->origin.host = header->process.host;
    writer->origin.job_id = header->job_id;
    writer->origin.command_hash = header->command_hash;
    writer->origin.program_hash = header->program_hash;
    writer->origin.installed_hash =
        writer->job ? ledger_writer(ledger, header->run_number, 0)->origin.installed_hash
                    : header->installed_hash;
    if (writer->job) {
        writer->job->begun = true;
        return;
    }
    if (!ledger->latest || ledger->latest->run_number < header->run_number)
        ledger->latest = header;
    for (size_t i = 0; i < header->names.count; i++) {
        const struct pair *name = &header->names.items[i];
        if (ledger_recorded_name(ledger, name->name))
            continue;
        map_add(&ledger->names, name->name, (uint32_t)ledger->directories.count);
        strvec_push(&ledger->directories, name->value);
    }
    supersede_runs(ledger, writer);
}

static void apply_job_end(struct ledger *ledger, const struct event *event)
{
    struct job *job = ledger_writer(ledger, event->job_end.run_number, event->job_end.job)->job;
    job->ended = true;
    job->outcome = event->job_end.outcome;
    job->detail = arena_dup(&ledger->arena, event->why);
    job->writer.cancelled |= job->outcome == JOB_CANCELLED;
    end_writer(ledger, &job->writer);
}

static void apply_stop(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    writer->stopped = true;
    writer->stop = event->stop;
    writer->stop_why = arena_dup(&ledger->arena, event->why);
    writer->cancelled |= event->stop == STOPPED_CANCELLED;
    end_writer(ledger, writer);
}

static void apply_handover(struct ledger *ledger, struct writer *writer, const struct event *event)
{
    struct arena *arena = &ledger->arena;
    uint32_t count = writer->handover_count;
    if (!writer->header || event->handover.number != count + 1)
        return;
    struct handover *all = arena_alloc(arena, (count + 1) * sizeof *all);
    for (uint32_t i = 0; i < count; i++)
        all[i] = writer->handovers[i];
    all[count] = (struct handover){event->handover.refused, arena_dup(arena, event->why ?: "")};
    writer->handovers = all;
    writer->handover_count++;
    ((struct header *)writer->header)->caps = event->handover.caps;
}

static void apply_revoke(struct ledger *ledger, struct job *job, const struct event *event)
{
    job->revoked = true;
    job->writer.cancelled |= event->revoke.cancelled;
    end_writer(ledger, &job->writer);
}

static struct job *job_of_chunk(struct ledger *ledger, const struct writer *writer,
                                const struct event *event)
{
    return ledger_writer(ledger, event->pack.run_number ?: writer->origin.run_number,
                         event->pack.job)
        ->job;
}

static void apply(struct ledger *ledger, struct writer *writer, const struct event *event,
                  int64_t offset)
{
    writer->origin.heard_s = writer->heard_s = MAX(writer->heard_s, event->at_s);
    if (event->kind == EVENT_END && event->end.of_run_number)
        replay_record(ledger->replay, writer,
                      ledger_writer(ledger, event->end.of_run_number, event->end.of_job), event,
                      offset);
    else if (event_kind_is_of_task(event->kind))
        replay_record(ledger->replay, writer, writer, event, offset);
    else if (event->kind == EVENT_HEADER)
        apply_header(ledger, writer, event);
    else if (event->kind == EVENT_FILES)
        shared_files_add(ledger->shared, event->files.hash, event->files.list);
    else if (event->kind == EVENT_STOP)
        apply_stop(ledger, writer, event);
    else if (event->kind == EVENT_HANDOVER)
        apply_handover(ledger, writer, event);
    else if (event->kind == EVENT_SUBMIT)
        submissions_apply_submit(ledger->submissions, writer, event);
    else if (event->kind == EVENT_PACK)
        submissions_apply_pack(ledger->submissions, writer, job_of_chunk(ledger, writer, event),
                               event, offset);
    else if (event->kind == EVENT_RELEASE)
        submissions_apply_release(ledger->submissions, job_of_chunk(ledger, writer, event), event);
    else if (event->kind == EVENT_ACCEPTED || event->kind == EVENT_PENDING)
        submissions_apply_accepted(ledger->submissions, event);
    else if (event->kind == EVENT_JOB_END)
        apply_job_end(ledger, event);
    else if (event->kind == EVENT_REVOKE && writer->origin.job)
        apply_revoke(ledger, writer->job, event);
}

void ledger_add_own(struct ledger *ledger, struct writer *writer, const struct event *event,
                    int64_t offset)
{
    writer->ours = true;
    if (writer->liveness != LIVENESS_OVER)
        writer->liveness = LIVENESS_LIVE;
    apply(ledger, writer, event, offset);
}

struct journal_source {
    struct ledger *ledger;
    struct writer *writer;
};

static void on_record(void *context, const struct event *event, int64_t offset)
{
    const struct journal_source *source = context;
    apply(source->ledger, source->writer, event, offset);
}

static void on_damage(void *context, const char *path, size_t line)
{
    struct ledger *ledger = ((const struct journal_source *)context)->ledger;
    struct error *warning = ledger_add_warning(ledger);
    if (!warning)
        return;
    error_write_what(warning, "a line of a journal is damaged, and is left out");
    error_where(warning, "%s/%s:%zu", rundir_root(ledger->rundir), path, line);
    error_note(warning, "the other records are kept; a task whose end is lost runs again");
}

bool ledger_read_writer(struct ledger *ledger, struct writer *writer, struct error *err)
{
    bool has_ended = writer->stopped || (writer->job && writer->job->revoked);
    if (writer->ours || (has_ended && !journal_reader_has_hole(writer->reader)))
        return true;
    struct record_sink sink = {on_record, on_damage, &(struct journal_source){ledger, writer}};
    bool fine = journal_reader_read(writer->reader, &sink, err);
    /* A job has begun once its journal's name is taken, whatever has become of its header. */
    if (writer->job && journal_reader_has_opened(writer->reader))
        writer->job->begun = !writer->job->revoked;
    return fine;
}

bool ledger_refresh(struct ledger *ledger, struct error *err)
{
    AUTO(ptr_free) uint64_t *journals = NULL;
    size_t count = 0;
    if (!rundir_attach(ledger->rundir, false, err))
        return false;
    if (!rundir_list_journals(rundir_fd(ledger->rundir), &journals, &count))
        return rundir_error(err, "read", rundir_root(ledger->rundir), "journal");
    for (size_t i = 0; i < count; i++)
        if (!ledger_read_writer(
                ledger, ledger_writer(ledger, journals[i] >> 32, (uint32_t)journals[i]), err))
            return false;
    return true;
}

bool ledger_refresh_job(struct ledger *ledger, uint32_t run_number, uint32_t number,
                        struct error *err)
{
    return ledger_read_writer(ledger, ledger_writer(ledger, run_number, number), err);
}

void ledger_judge_writer(struct ledger *ledger, struct writer *writer, const char *own_job_id,
                         const struct job_liveness *jobs)
{
    if (writer->liveness == LIVENESS_OVER || writer->ours)
        return;
    int64_t offset = journal_reader_offset(writer->reader);
    enum liveness liveness = liveness_of(writer, &ledger->self, own_job_id, jobs);
    bool by_silence = liveness == LIVENESS_UNKNOWN && writer->header &&
                      journal_reader_quiet_s(writer->reader) >= SILENCE_S;
    if (liveness != LIVENESS_OVER && !by_silence) {
        writer->liveness = liveness;
        return;
    }
    /* Reads once more, for records that came since. A journal that cannot be read proves nothing.
     */
    AUTO(error_clear) struct error unread = {0};
    if (ledger_read_writer(ledger, writer, &unread) &&
        !(by_silence && journal_reader_offset(writer->reader) != offset))
        end_writer(ledger, writer);
}

const char *ledger_cluster_of(const struct ledger *ledger, const struct job *job)
{
    const struct header *header = ledger_header(ledger, job->writer.origin.run_number);
    return header ? header->cluster : NULL;
}

/* Whether a job that never began is gone from the scheduler, with no coordinator to notice. */
static bool is_lost(struct ledger *ledger, struct job *job, const struct job_liveness *jobs)
{
    const struct origin *origin = &job->writer.origin;
    for (size_t i = 0; i < ledger->run_count; i++) /* one that runs sees to its jobs itself */
        if (ledger->runs[i]->origin.run_number >= origin->run_number &&
            ledger->runs[i]->liveness != LIVENESS_OVER)
            return false;
    const struct submission *record = job->submission;
    if (!record || !record->job_id)
        return false;
    struct event pending = {EVENT_PENDING,
                            .accepted = {record->run_number, record->submit.first, NULL}};
    bool is_gone =
        liveness_unbegun_is_gone(job, ledger_cluster_of(ledger, job), jobs, &pending.why);
    if (pending.why && !str_equal(pending.why, record->pending))
        submissions_apply_accepted(ledger->submissions, &pending);
    AUTO(error_clear) struct error unread = {0};
    /* A job may have come and gone since we looked for its journal. */
    return is_gone && ledger_read_writer(ledger, &job->writer, &unread) && !job->begun;
}

void ledger_judge(struct ledger *ledger, const struct job_liveness *jobs)
{
    for (size_t i = 0; i < ledger->writer_count; i++)
        ledger_judge_writer(ledger, ledger->writers[i], NULL, jobs);
    for (size_t i = 0; jobs && jobs->asks_unbegun && i < ledger->job_count; i++) {
        struct job *job = ledger->jobs[i];
        if (job_is_open(job) && !job->begun && is_lost(ledger, job, jobs))
            end_writer(ledger, &job->writer);
    }
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    replay_free(ledger->replay);
    record_cache_free(ledger->records);
    free(ledger->writers);
    map_free(&ledger->stems);
    map_free(&ledger->names);
    strvec_free(&ledger->directories);
    shared_files_free(ledger->shared);
    submissions_free(ledger->submissions);
    arena_free(&ledger->arena);
    rundir_close(ledger->rundir);
    for (size_t i = 0; i < ledger->warning_count; i++)
        error_clear(&ledger->warnings[i]);
    free(ledger->warnings);
    free(ledger->runs);
    free(ledger->jobs);
    free(ledger->dir);
    free(ledger->name);
    free(ledger);
}

static struct ledger *open_empty(const char *dir, const char *name, struct error *err)
{
    struct rundir *rundir = rundir_open(dir, name, err);
    if (!rundir)
        return NULL;
    struct ledger *ledger = xmalloc(sizeof *ledger);
    *ledger = (struct ledger){str_dup(dir), str_dup(name), rundir, .replay = replay_new(),
                              .records = record_cache_new()};
    ledger->submissions = submissions_new(ledger->replay);
    ledger->shared = shared_files_new();
    ledger->self = liveness_self(&ledger->arena);
    return ledger;
}

struct ledger *ledger_open(const char *dir, const char *name, struct error *err)
{
    AUTO(ledger_free) struct ledger *ledger = open_empty(dir, name, err);
    if (!ledger || !ledger_refresh(ledger, err))
        return NULL;
    ledger_judge(ledger, NULL);
    return STEAL(ledger);
}

struct ledger *ledger_open_for_job(const char *dir, const char *name, uint32_t run_number,
                                   struct error *err)
{
    AUTO(ledger_free) struct ledger *ledger = open_empty(dir, name, err);
    AUTO(arena_free) struct arena arena = {0};
    AUTO(str_free) char *path = str_printf("journal/%u.jsonl", run_number);
    struct event event;
    if (!ledger)
        return NULL;
    if (!rundir_read_header(rundir_fd(ledger->rundir), run_number, &event, &arena)) {
        rundir_error(err, "read", rundir_root(ledger->rundir), path);
        error_hint(err, "put the run directory (-d) on a file system that the nodes share");
        return NULL;
    }
    if (event.kind != EVENT_HEADER) {
        error_write_what(err, "the header of '%s/%s' is damaged", rundir_root(ledger->rundir),
                         path);
        return NULL;
    }
    struct writer *writer = ledger_writer(ledger, run_number, 0);
    if (!journal_reader_check_format(writer->reader, event.header.format, err))
        return NULL;
    apply(ledger, writer, &event, 0);
    return STEAL(ledger);
}

const struct event *ledger_end_record(struct ledger *ledger, const struct attempt *attempt)
{
    return record_cache_read(ledger->records, attempt_recorder(attempt)->writer->reader,
                             attempt->offset, EVENT_END);
}

const struct event *ledger_start_record(struct ledger *ledger, const struct attempt *attempt)
{
    int64_t offset = attempt->offset;
    if (!attempt->unended) {
        const struct event *end = ledger_end_record(ledger, attempt);
        offset = end ? end->end.start_offset : 0;
    }
    return offset > 0 ? record_cache_read(ledger->records, attempt->origin->writer->reader, offset,
                                          EVENT_START)
                      : NULL;
}

static void add_shared_files(const struct ledger *ledger, struct tracking *tracking)
{
    const struct dep_list *shared = ledger_shared_files(ledger, tracking->shared_hash);
    if (shared)
        tracking->shared = *shared;
}

bool ledger_read_end(const struct ledger *ledger, struct record_cache *cache,
                     const struct attempt *attempt, struct end *end)
{
    const struct event *event = record_cache_read(cache, attempt_recorder(attempt)->writer->reader,
                                                  attempt->offset, EVENT_END);
    if (!event)
        return false;
    *end = event->end;
    add_shared_files(ledger, &end->tracking);
    return true;
}

bool ledger_recall_end(const struct ledger *ledger, struct record_cache *cache,
                       const struct attempt *attempt, struct end *end)
{
    const struct tracking *tracking = replay_tracking(ledger->replay, attempt);
    if (!tracking)
        return ledger_read_end(ledger, cache, attempt, end);
    *end = (struct end){.status = attempt->status,
                        .started_s = attempt->started_s,
                        .usage = attempt->usage,
                        .stamp = attempt->stamp,
                        .tracking = *tracking};
    add_shared_files(ledger, &end->tracking);
    return true;
}

void ledger_set_currency(struct ledger *ledger, const char *id, enum currency currency,
                         const char *detail, const char *written_word)
{
    replay_set_currency(ledger->replay, id, currency, detail, written_word);
}

void ledger_set_listed(struct ledger *ledger, const char *id)
{
    replay_set_listed(ledger->replay, id);
}

bool ledger_started_here(const struct ledger *ledger)
{
    return !ledger->latest || rundir_is_same_cwd(ledger->rundir, ledger->latest);
}
