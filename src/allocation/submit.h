/* submit: gets arrays of jobs into the scheduler's queue, one at a time. The intent is on the disk
 * before the scheduler hears of it. Limits that the site hides are learned from its refusals.
 *
 * For each array: submitter_record; then record each job's work, and add it to the fleet; then
 * submitter_send. The jobs of an array that is refused end like any others. */
#pragma once

#include "allocation/bad_nodes.h"
#include "allocation/fleet.h"
#include "allocation/submission.h"

struct submitter;

/* All is borrowed. */
struct submitter_setup {
    struct job_settings settings;
    uint32_t first_run; /* of a detached run, whose settings are staged already; else 0 */
    const struct ledger *ledger;
    struct session *session;
    struct scheduler *scheduler;
    struct fleet *fleet;
    const struct bad_nodes *bad_nodes;
};

struct submitter *submitter_open(const struct submitter_setup *setup);
void submitter_close(struct submitter *submitter);

/* Before the first array: reads the site's limits, and stages the binary and settings. A failure,
 * here and below, fails the session. */
bool submitter_prepare(struct submitter *submitter);
uint32_t submitter_next_job(const struct submitter *submitter); /* the number that it will have */
bool submitter_record(struct submitter *submitter, const struct array_request *wanted);
/* False if the scheduler has not accepted it, at least for now. */
bool submitter_send(struct submitter *submitter);
/* Tries again to send an array that the scheduler could not take, if it is time to. Returns whether
 * the next may follow: not while one is unsent or unconfirmed. */
bool submitter_is_ready(struct submitter *submitter);
/* A job has run and ended, which may have made room for one that was refused. */
void submitter_note_room(struct submitter *submitter);
double submitter_backoff_s(const struct submitter *submitter); /* the present wait between tries */

struct submit_limits {
    size_t open_jobs; /* the most to have at once */
    size_t array;     /* the most in the next array */
};

struct submit_limits submitter_limits(const struct submitter *submitter);
