/* array: the allocations of one submission. It reads their journals, applies what the scheduler
 * says of them, and ends each one that is over. Only the fleet uses it. */
#pragma once

#include "allocation/job_end.h"
#include "allocation/refusals.h"

/* Hears of the jobs. `owner` is what the job was added with. */
struct job_listener {
    /* The journal of a job that has begun was read again. */
    void (*read)(void *context, void *owner);
    /* The job is over, and is forgotten after this call. The listener calls job_end_record, once it
     * has recorded what became of the job's attempts. */
    void (*ended)(void *context, void *owner, const struct job_end *end);
    void *context;
};

/* What all arrays have in common. All is borrowed. */
struct fleet_setup {
    struct ledger *ledger;
    struct session *session;
    struct scheduler *scheduler;
    struct diagnoser *diagnoser;
    struct job_listener listener;
    double file_lag_s; /* how late a node's writes may show here */
    const struct site *site;
    struct refusals *refusals; /* the fleet makes it */
};

enum array_state {
    ARRAY_UNSENT,      /* it is recorded, and the scheduler has not taken it yet */
    ARRAY_UNCONFIRMED, /* the scheduler may have taken it: no id is known */
    ARRAY_ACCEPTED,
    ARRAY_LOST, /* it stayed unconfirmed, and its jobs were revoked */
};

struct job_array;

struct job_array *array_new(const struct fleet_setup *setup, struct poller *poller,
                            const struct submission *submission, bool is_sent);
void array_free(struct job_array *array); /* its open jobs go on without us */
void array_add(struct job_array *array, const struct job *job, void *owner);

const struct submission *array_submission(const struct job_array *array);
enum array_state array_state(const struct job_array *array);
size_t array_open_count(const struct job_array *array);
/* NULL for a job that has ended, or is not ours. */
const struct allocation_view *array_view(const struct job_array *array, uint32_t index);

/* The submit command's answer: the id, or NULL if it left that in doubt. */
void array_note_sent(struct job_array *array, const char *job_id);
/* Ends the open jobs of an array that the scheduler does not have. */
void array_abandon(struct job_array *array, enum job_end_kind kind, const char *why);
/* Revokes an unconfirmed array that listings have not shown for long enough, so that it does
 * nothing if it turns up late. Returns whether that left it without a job just now. */
bool array_give_up_if_lost(struct job_array *array);

/* Returns how many journals it looked for. */
size_t array_read_journals(struct job_array *array);
/* Applies one row of a listing. Adds the id of a job that it withdraws to `to_cancel`. */
void array_note_listed(struct job_array *array, const struct job_row *row,
                       struct strvec *to_cancel);
/* Why its jobs wait, once that has kept all of them from starting for a while; else NULL. */
const char *array_lasting_reason(const struct job_array *array);
/* After the last row: adds the ids to ask the scheduler about, for array_note_recalled. */
void array_end_listing(struct job_array *array, struct strvec *to_recall);
void array_note_recalled(struct job_array *array, const struct job_row *row);

/* Revokes the jobs that have not begun, and with `cancelled` asks the others to stop. Adds the ids
 * that the scheduler should cancel. */
void array_withdraw(struct job_array *array, bool cancelled, struct strvec *to_cancel);
/* Revokes one job. False if it has begun. */
bool array_withdraw_job(struct job_array *array, uint32_t index, const char *why);
/* Whether all the agents of one of the scheduler's jobs are revoked. */
bool array_is_revoked(const struct job_array *array, uint32_t element);
