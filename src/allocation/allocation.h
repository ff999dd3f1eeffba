/* allocation: one scheduler job, as its coordinator sees it. It is told what the job's journal and
 * the scheduler show, and decides from both when the job is over. It does nothing itself. */
#pragma once

#include "allocation/poll.h"

struct allocation;

enum allocation_state {
    ALLOCATION_LIVE, /* pending or running, for all that is known */
    ALLOCATION_GONE, /* the scheduler no longer runs it, but it may still be writing */
};

/* What is known of it. */
struct allocation_view {
    const struct job *job;
    enum allocation_state state;
    enum job_phase phase;      /* by the last listing that showed it */
    bool is_exiting;           /* likewise */
    bool begun;                /* its journal was seen */
    bool seen_live;            /* by a listing of this run */
    uint8_t stuck_listings;    /* in a row, that said that it can never start */
    double alive_s;            /* when it was last known to be live */
    const struct job_row *end; /* how the scheduler says it ended, or NULL */
    void *owner;
};

struct allocation *allocation_new(const struct job *job, void *owner, double now_s);
void allocation_free(struct allocation *allocation);
const struct allocation_view *allocation_view(const struct allocation *allocation);

/* Its journal was read again. Returns whether that is the first sign that it has begun. */
bool allocation_note_read(struct allocation *allocation, double now_s);
/* A listing showed it. */
void allocation_note_listed(struct allocation *allocation, const struct job_row *row,
                            const struct poll_times *times);
/* A listing is complete, whether or not it showed the job. */
void allocation_note_listing(struct allocation *allocation, const struct poll_times *times);
/* Whether to ask the scheduler how it ended. */
bool allocation_needs_recall(const struct allocation *allocation);
void allocation_note_recalled(struct allocation *allocation, const struct job_row *row,
                              double now_s);

enum allocation_verdict {
    VERDICT_LIVE,
    VERDICT_ASK_SOON, /* a new listing would help to decide */
    VERDICT_OVER,
};

struct patience {
    double file_lag_s;    /* how late a node's writes may show here */
    double vanish_wait_s; /* see struct poll_times */
    bool cancelling;      /* the run is being cancelled, so how a job ended no longer matters */
};

/* For a job that did not finish by itself. One that has not begun must still be revoked. */
enum allocation_verdict allocation_judge(const struct allocation *allocation,
                                         const struct poll_times *times, struct patience patience);
