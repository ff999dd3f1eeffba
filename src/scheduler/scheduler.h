/* scheduler: Slurm and PBS behind one table of functions.
 *
 * Every call runs the scheduler's own commands, with a time limit, and may block for that long.
 * A call that fails proves nothing about any job. A job's id is not its identity, since ids are
 * reused: a submission is known by its unique name. Nothing here holds, releases or requeues. */
#pragma once

#include "base/error.h"
#include "model/evidence.h"
#include "model/site.h"
#include "model/spec.h"

/* Where a job may go. Everything is owned. */
struct placement {
    char *partition; /* or PBS's queue */
    char *constraint, *gpu_type;
    struct strvec exclude; /* node names */
    struct pairs select;
};

/* One submission: `count` jobs with one request. Borrowed for the call. */
struct order {
    const char *name;
    uint32_t count;    /* indices run from 0; one alone is a plain job */
    uint32_t throttle; /* the most that run at once; 0: all */
    struct request request;
    const struct placement *placement;
    const struct spec *spec;      /* for account, project and submit_args */
    const char *setup;            /* a file to source in a login shell, or NULL */
    const struct strvec *command; /* the job appends its index to these words */
    const char *cwd;              /* absolute */
    const char *log_stem;         /* absolute; a job's own output goes to STEM.INDEX.log */
    const struct strvec *after;   /* ids of submissions that must all end first, or NULL */
};

enum submitted {
    SUBMIT_ACCEPTED,
    SUBMIT_FULL,      /* no job: too many are queued, which passes with time */
    SUBMIT_TOO_LONG,  /* no job: the array has too many elements */
    SUBMIT_DOWN,      /* no job: the scheduler did not answer */
    SUBMIT_REFUSED,   /* no job, and asking again will not help */
    SUBMIT_UNCERTAIN, /* the job may exist, or may yet appear */
};

enum job_phase {
    JOB_WAITING,
    JOB_HELD,
    JOB_STUCK,  /* it will wait for ever, unless a limit of the site changes */
    JOB_ACTIVE, /* running, or in any state that is not known to be an end */
    JOB_ENDED,
};

enum { NO_INDEX = -1 };

/* One job, or one element of an array. Strings are owned, and NULL where not known. */
struct job_row {
    char *id; /* of its submission, as `submit` returns it */
    int32_t index;
    char *name;
    enum job_phase phase;
    bool may_be_stale;  /* a live phase that comes from accounting, which lags */
    bool ran_again;     /* the scheduler started it more than once */
    enum job_word word; /* how it ended */
    char *state;        /* in the scheduler's words */
    char *reason;       /* why it waits */
    char *host;
    int exit_code, signal;  /* -1 and 0: none */
    struct request request; /* totalled over nodes or chunks; 0 where not known */
    int32_t nodes;          /* on Slurm, where known */
    struct usage usage;     /* samples, which miss short peaks */
    char *log_path;         /* of its standard error */
    int64_t number;         /* Slurm's own id for an element; 0: not known */
};

struct job_rows {
    struct job_row *items;
    size_t count;
};

/* What the site allows this user. 0: no limit is known. */
struct site_limits {
    uint32_t array_size, queued_jobs;
    struct request job; /* the most for one job */
    char *job_source;   /* owned; who sets that: "QOS 'tight'" */
};

struct scheduler;

struct scheduler_ops {
    /* *id is set on SUBMIT_ACCEPTED, and err otherwise. */
    enum submitted (*submit)(struct scheduler *self, const struct order *order, char **id,
                             struct error *err);
    /* All of this user's live jobs, and perhaps some that have just ended. This is also how a
     * submission whose id never came back is found, by its name. */
    bool (*list)(struct scheduler *self, struct job_rows *rows, struct error *err);
    /* What is remembered of these jobs or submissions. Forgotten ones have no row. */
    bool (*recall)(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err);
    /* Fills in `log_path` where it can be worked out, and mends the exit status. NULL if `recall`
     * does so already. */
    void (*find_logs)(struct scheduler *self, const char *id, struct job_rows *rows);
    bool (*cancel)(struct scheduler *self, const struct strvec *ids, struct error *err);
    /* The tiers of spec's partition, or of all where it names none. `site` may be NULL. */
    bool (*describe)(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err);
};

struct scheduler {
    const struct scheduler_ops *ops;
    enum backend kind;
    size_t calls;    /* commands run so far */
    bool no_history; /* learned: it keeps no record of ended jobs */
};

/* Fails where the scheduler's commands are missing, or are Torque's. There is nothing to close. */
bool scheduler_open(struct scheduler *scheduler, enum backend kind, struct error *err);
struct scheduler scheduler_of(enum backend kind); /* the same, unchecked */
/* The scheduler whose commands are on PATH, Slurm first; ON_LOCAL if there is none. */
enum backend scheduler_detect(void);
const char *scheduler_title(enum backend kind); /* "Slurm" */
/* The default site of spec->on: the tiers that a job could reach with spec's partition and
 * account, cut down to the limits on one job. The caller frees it with site_free. */
bool scheduler_site(const struct spec *spec, struct site *site, struct error *err);

/* The id of one element, as users type it: 41_7, 12[7].host. NO_INDEX gives the id itself. */
char *scheduler_job_id(enum backend kind, const char *id, int32_t index);

/* The job that this process runs in. */
struct enclosing_job {
    enum backend kind; /* ON_LOCAL: none */
    char id[96];       /* as scheduler_job_id gives it */
    int32_t index;     /* or NO_INDEX */
    int64_t mem_bytes; /* 0: not known */
    int32_t cpus;      /* 0: not known */
};

struct enclosing_job scheduler_enclosing_job(void); /* reads only the environment */
/* The seconds until the scheduler ends that job, and its whole time limit. It may take a command.
 * False where there is no limit, or it cannot be learned. */
bool scheduler_job_time(const struct enclosing_job *job, double *left_s, double *length_s);

/* A zeroed row at the end of the list, with its numbers set to "not known". */
struct job_row *job_rows_add(struct job_rows *rows);
/* Corrects how the job ended by what the scheduler wrote into its standard error. */
void job_row_read_log(struct job_row *row, const char *log, size_t length);
/* The end of a job's standard error; nothing where it cannot be read, or is a link. */
void job_log_tail(const char *path, struct strbuf *out);
void job_row_free(struct job_row *row);
void job_rows_free(struct job_rows *rows);
void placement_free(struct placement *placement);
/* The most jobs in an array: a usual number where the site does not say. */
size_t site_limits_array_size(const struct site_limits *limits);
void site_limits_free(struct site_limits *limits);
