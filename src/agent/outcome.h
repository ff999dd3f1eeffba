/* outcome: what became of an attempt whose command has run: its verdict, its output and its files.
 * It runs no process. Use it from one thread at a time. */
#pragma once

#include "agent/binding.h"
#include "host/pool.h"

struct outcome;

/* Call it just before the command starts, since it notes what the attempt's logs hold already.
 * Borrows the binding. */
struct outcome *outcome_new(const struct binding *binding);
void outcome_free(struct outcome *outcome); /* accepts NULL */

/* Diagnoses the command's end, and after exit 0 verifies --expect. False, with `fault` set, if the
 * program cannot run at all: that is no fault of this task, which is only interrupted. */
bool outcome_judge_command(struct outcome *outcome, const struct pool_event *ended,
                           struct evidence *evidence, struct error *fault);
void outcome_judge_check(struct outcome *outcome, const struct pool_event *ended); /* of --check */
void outcome_interrupt(struct outcome *outcome, const char *why);
void outcome_note_bad_checkpoint(struct outcome *outcome, const char *name,
                                 const struct evidence *check);

bool outcome_is_ok(const struct outcome *outcome);
/* Whether the command stopped short of its end, so that a later attempt may go on from there. */
bool outcome_keeps_checkpoints(const struct outcome *outcome);
const struct strvec *outcome_modules(const struct outcome *self); /* that its worker imported */
bool outcome_blames_gpu(const struct outcome *outcome);
const char *outcome_full_path(const struct outcome *outcome); /* a full file system, or NULL */

/* Whether outcome_sync will wait for the disk. */
bool outcome_has_files(const struct outcome *outcome);
/* Verifies --collect, and puts large streams and a success's {out} on the disk. It may still turn a
 * success into a failure. */
void outcome_sync(struct outcome *outcome);
/* Its part of the end record, which borrows from it. */
struct end outcome_end(struct outcome *outcome);
/* Moves {out} into place. The success must be on the disk first. */
bool outcome_publish(const struct outcome *outcome, struct error *err);
