/* job: what is asked of a scheduler, and what it reports, in terms that all back ends share. */
#pragma once

#include "model/evidence.h"
#include "model/liveness.h"
#include "model/site.h"
#include "model/spec.h"

/* Where a job may go. Everything is owned. */
struct placement {
    char *partition; /* or queue; several are joined by commas */
    char *constraint, *gpu_type;
    struct strvec exclude; /* node names */
    struct strvec hosts;   /* where none can be excluded: the nodes to use, by preference */
    struct pairs select;
    /* Where the scheduler places by selector: the tiers, smallest first. Only the list is owned. */
    const struct tier **tiers;
    size_t tier_count;
    /* What the site's rules raise the job to, where it asks for less. */
    struct request least;
    int32_t min_nodes;
    bool omit_mem; /* the job must not ask for memory */
};

/* One submission: `count` jobs with one request. Borrowed for the call. */
struct job_spec {
    const char *name;
    uint32_t count;         /* indices run from 0; one alone is a plain job */
    uint32_t throttle;      /* the most that run at once; 0: all */
    struct request request; /* memory and GPUs are for each node, and cores for each rank */
    int32_t nodes;          /* where that is more than the request's */
    const struct placement *placement;
    const struct spec *spec; /* for account, project and submit_args */
    const char
        *image; /* to run in place of the spec's, from a node's copy if it has one; or NULL */
    bool asks_registry;           /* for that image, whatever the node has */
    const char *setup;            /* a file to source in a login shell, or NULL */
    const struct strvec *command; /* runs once, on the first node, with the job's index appended */
    bool is_staged;       /* that program and `setup` are copies, which must be the user's own */
    const char *cwd;      /* absolute */
    const char *log_stem; /* absolute; a job's own output goes to STEM.INDEX.log */
    bool is_coordinator;  /* it submits jobs itself */
    const struct strvec *after; /* ids of submissions that must all end first, or NULL */
    int64_t delay_s;            /* it starts no sooner; not where coordinator_is_one_job */
};

/* The request and the nodes to write in a submit command: the job's, within the site's rules. */
struct request job_spec_request(const struct job_spec *job);
int32_t job_spec_nodes(const struct job_spec *job);

enum submit_result {
    SUBMIT_ACCEPTED,
    SUBMIT_FULL,      /* no job: too many are queued, which passes with time */
    SUBMIT_TOO_LONG,  /* no job: the array has too many elements */
    SUBMIT_DOWN,      /* no job: the scheduler did not answer */
    SUBMIT_UNFIT,     /* no job: not of this size, or not there; another tier may take it */
    SUBMIT_FORBIDDEN, /* no job: none of any size there; another tier may take it */
    SUBMIT_REFUSED,   /* no job, and no other job with these settings would be taken */
    SUBMIT_UNCERTAIN, /* the job may exist, or may yet appear */
};

enum job_phase {
    JOB_PENDING,
    JOB_HELD,
    JOB_STUCK,  /* it will wait for ever, unless a limit of the site changes */
    JOB_ACTIVE, /* running, or in any state that is not known to be an end */
    JOB_ENDED,
};

/* One job, or one element of an array. Strings are owned, and NULL where not known. */
struct job_row {
    char *id; /* of its submission, as `submit` returns it */
    int32_t index;
    char *name;
    enum job_phase phase;
    bool may_be_stale;   /* a live phase that comes from accounting, which lags */
    bool may_have_begun; /* it is pending on a node, which reports a start some time later */
    bool is_exiting;     /* it is active, but too near its end for a new job to wait for it */
    bool ran_again;      /* the scheduler started it more than once */
    bool may_still_run;  /* the scheduler gave it up without seeing its processes end */
    bool blocks_all;     /* it cannot start, by `reason`, and no job with these settings could */
    bool lacks_image;    /* it waits, and a try to pull its image has failed */
    enum job_outcome outcome; /* how it ended */
    char *state;              /* in the scheduler's words */
    char *reason;             /* why it waits */
    int64_t start_s;          /* when the scheduler expects to start it, since 1970; 0: not known */
    char *host;
    char *image_id;         /* its container's image by digest, as its node found it */
    char *lease;            /* what it expires with, as other jobs may */
    int64_t renewal_s;      /* what `renew` is to set that to, once that is due */
    int exit_code, signal;  /* -1 and 0: none */
    struct request request; /* totalled over nodes or chunks; 0 where not known */
    int32_t nodes;          /* 0: not known */
    struct usage usage;     /* samples, which miss short peaks */
    char *log_path;         /* of its standard error */
    char *messages;         /* lines on its end that the scheduler keeps outside that file */
    int64_t number;         /* an element's own number, where it has one; else 0 */
};

struct job_rows {
    struct job_row *items;
    size_t count;
};

/* A zeroed row at the end of the list, with its numbers set to "not known". */
struct job_row *job_rows_add(struct job_rows *rows);
/* What is known of an ended job, for diagnosis. It borrows from `log`, which receives the end of
 * the job's standard error (nothing if that is unreadable or a link) and the row's messages. */
struct evidence job_row_evidence(const struct job_row *row, const char *log_path,
                                 struct strbuf *log);
/* Why a job waits, with its expected start: "Priority; expected to start 2026-03-01 14:05 CET".
 * NULL if it does not wait, or nothing is said. The caller frees it. */
char *job_row_waiting_text(const struct job_row *row);
struct job_row job_row_copy(const struct job_row *row);
void job_row_free(struct job_row *row);
void job_rows_free(struct job_rows *rows);
void placement_free(struct placement *placement);
