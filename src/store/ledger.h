/* ledger: the state of one campaign, replayed from its journals. It only reads, needs no write
 * permission, and follows no link inside the run directory. Use it from one thread.
 *
 * Whatever it hands out is borrowed, keeps its address until ledger_close, and changes in place
 * as more is read. */
#pragma once

#include "model/task.h"
#include "store/replay.h"
#include "store/rundir.h"

struct ledger;

/* A campaign that never ran gives an empty ledger, and nothing is created. A newer format is an
 * error. Writers are judged as by ledger_judge with no `jobs`. */
struct ledger *ledger_open(const char *dir, const char *name, struct error *err);
/* For a scheduler job: reads only the header of its run, which becomes `latest`. */
struct ledger *ledger_open_for_job(const char *dir, const char *name, uint32_t run_number,
                                   struct error *err);
void ledger_close(struct ledger *ledger); /* accepts NULL */

static inline void ledger_free(struct ledger **ledger) /* for AUTO */
{
    ledger_close(*ledger);
}

/* Reads what was written since. Journals whose writer stopped are not opened again, and no
 * descriptor is kept. The second reads one job's journal, if it is there, and lists nothing. */
bool ledger_refresh(struct ledger *ledger, struct error *err);
bool ledger_refresh_job(struct ledger *ledger, uint32_t run_number, uint32_t number,
                        struct error *err);
/* Decides which writers are over; their running attempts become `interrupted`, and stay
 * `unended`. `jobs` may be NULL. */
void ledger_judge(struct ledger *ledger, const struct job_liveness *jobs);

const char *ledger_dir(const struct ledger *ledger);
const char *ledger_name(const struct ledger *ledger);
struct rundir *ledger_rundir(const struct ledger *ledger);

/* The histories of tasks. In each list here, an index is below the count. */
size_t ledger_count(const struct ledger *ledger);
const struct history *ledger_at(const struct ledger *ledger, size_t index);
const struct history *ledger_find(const struct ledger *ledger, const char *id); /* NULL: pending */
uint64_t ledger_changes(const struct ledger *ledger); /* rises whenever a history changes */

/* The runs, in the order of their numbers. */
size_t ledger_run_count(const struct ledger *ledger);
struct writer *ledger_run_at(const struct ledger *ledger, size_t index);
/* A run's header, with its caps, identity, settings and site; and the last run's. Or NULL. */
const struct header *ledger_header(const struct ledger *ledger, uint32_t run_number);
const struct header *ledger_latest(const struct ledger *ledger);

size_t ledger_submission_count(const struct ledger *ledger);
const struct submission *ledger_submission_at(const struct ledger *ledger, size_t index);

size_t ledger_job_count(const struct ledger *ledger);
const struct job *ledger_job_at(const struct ledger *ledger, size_t index);
const struct job *ledger_job(const struct ledger *ledger, uint32_t run_number, uint32_t number);

/* The first few cases of damage, each with its file and line. */
size_t ledger_warning_count(const struct ledger *ledger);
const struct error *ledger_warning_at(const struct ledger *ledger, size_t index);

/* Whether our working directory is the last run's, or is where that went when it was moved
 * together with the run directory. True if there was no run. */
bool ledger_started_here(const struct ledger *ledger);

/* The cluster that the job was submitted to, where its scheduler has several; else NULL. */
const char *ledger_cluster_of(const struct ledger *ledger, const struct job *job);

/* An attempt's records, read back from its journal, with the command and the streams. They last
 * until the next is read. NULL with errno. */
const struct event *ledger_start_record(struct ledger *ledger, const struct attempt *attempt);
const struct event *ledger_end_record(struct ledger *ledger, const struct attempt *attempt);
/* The same from any thread, through a cache of its own (store/journal_reader.h), while the ledger
 * does not change. It has its shared dependencies too, unless their record is lost. */
struct record_cache;
bool ledger_read_end(const struct ledger *ledger, struct record_cache *cache,
                     const struct attempt *attempt, struct end *end);
/* The same, but often without reading: then `end` has only its status, start, usage, stamp and
 * tracking. */
bool ledger_recall_end(const struct ledger *ledger, struct record_cache *cache,
                       const struct attempt *attempt, struct end *end);

/* As in store/replay.h. */
void ledger_set_currency(struct ledger *ledger, const char *id, enum currency currency,
                         const char *detail, const char *written_word);
void ledger_set_listed(struct ledger *ledger, const char *id);

/* The rest is for the store's own modules. */

/* The writer of journal k.m, which is added if it is new. */
struct writer *ledger_writer(struct ledger *ledger, uint32_t run_number, uint32_t number);
bool ledger_read_writer(struct ledger *ledger, struct writer *writer, struct error *err);
/* ledger_judge of one writer. `own_job_id` is the scheduler's job around us, or NULL. */
void ledger_judge_writer(struct ledger *ledger, struct writer *writer, const char *own_job_id,
                         const struct job_liveness *jobs);
/* Applies a record that this process has written, at `offset` in the writer's journal. */
void ledger_add_own(struct ledger *ledger, struct writer *writer, const struct event *event,
                    int64_t offset);
/* The shared dependencies with this hash, or NULL. */
const struct dep_list *ledger_shared_files(const struct ledger *ledger, uint64_t hash);
const struct process *ledger_self(const struct ledger *ledger);
/* The directory that a header gave the task in place of the default, or NULL. */
const char *ledger_recorded_name(const struct ledger *ledger, const char *id);
/* A new warning for the caller to complete, or NULL when there are enough. */
struct error *ledger_add_warning(struct ledger *ledger);
