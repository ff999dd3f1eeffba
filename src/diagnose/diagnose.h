/* diagnose: from the evidence of an attempt to the cause of its end.
 *
 * What snug or the kernel saw outranks the scheduler's word, which outranks the log. An exit code
 * alone never names a resource. Nothing here reads a file or a clock. */
#pragma once

#include "base/error.h"
#include "model/evidence.h"
#include "model/log_rule.h"

/* So much of the end of each stream is read; a caller need keep no more. */
enum { DIAGNOSE_TAIL_BYTES = 256 * 1024 };

/* The rules. Built-in patterns are compiled when first needed, so use it from one thread. */
struct diagnoser;

/* Borrows `user`, which may be NULL. On a bad pattern or status in it: NULL, with err set. */
struct diagnoser *diagnoser_new(const struct log_rules *user, struct error *err);
void diagnoser_free(struct diagnoser **diagnoser); /* for AUTO */

/* Overwrites *verdict, which the caller frees. A plain exit 0 is STATUS_OK, with no log read and
 * nothing allocated; whether its results are whole is for the caller to check. */
void diagnose(struct diagnoser *diagnoser, const struct evidence *evidence,
              struct verdict *verdict);

/* How a job ended: its `job_outcome`, corrected by what the scheduler wrote into its `log`. Of the
 * rest, only `exit_code` and `signal` are read. */
enum job_outcome diagnose_job_outcome(struct diagnoser *diagnoser, const struct evidence *job);
/* Whether logs could bear on the verdict, so that evidence.files is worth gathering. */
bool diagnose_reads_logs(const struct evidence *evidence);

/* After STATUS_OUT_OF_STORAGE from a log alone: the path that the message names (owned), or NULL.
 * Look at its file system too, set evidence.shortage, and diagnose again. */
char *diagnose_storage_path(const struct verdict *verdict);
