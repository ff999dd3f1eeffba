/* scheduler: each batch system behind one table of functions.
 *
 * A back end is a folder that defines a `struct scheduler_ops`, and a name in registry.h. Code
 * outside that folder reads the table, and never asks which scheduler it has.
 *
 * A function that takes a `struct scheduler` runs the scheduler's own commands, with a time limit,
 * and may block for that long. A call that fails proves nothing about any job. Ids are text, and
 * are reused, so a submission is known by its unique name. Nothing here holds or requeues a job. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/site.h"
#include "scheduler/job.h"

/* What the site allows this user. 0: no limit is known. */
struct site_limits {
    uint32_t array_size, queued_jobs;
    char *source; /* owned; who set the first limit that cut the tiers down: "QOS 'tight'" */
    /* By its settings: "cgroup", "polling" or "none"; NULL if they do not tell. */
    const char *memory_enforcement;
};

/* The job that this process runs in, by its environment. Strings are borrowed from that. */
struct enclosing_job {
    const struct scheduler_ops *ops; /* NULL: there is no such job */
    char id[128];                    /* as join_id gives it */
    char user[16];                   /* our uid */
    const char *cluster;             /* as cluster_name gives it, or NULL */
    const char *host;                /* its node, where that is not our host name; or NULL */
    int32_t cpus;                    /* ours on this node; 0: not known */
    int64_t mem_bytes;               /* the same */
    int32_t nodes;                   /* at least 1 */
    bool is_step;             /* the scheduler started us within it, perhaps as one of several */
    const char *thread_count; /* what the scheduler set OMP_NUM_THREADS to, or NULL */
};

/* Whether a variable reaches a scheduler's commands, and so its jobs. */
struct variable_rule {
    const char *pattern; /* a glob for NAME=VALUE; NULL ends a list */
    enum {
        VARIABLE_KEEP,
        VARIABLE_DROP,        /* for every scheduler's commands */
        VARIABLE_DROP_IN_JOB, /* the same, but only inside a job, which set it */
        VARIABLE_DROP_OWN,    /* only for this scheduler's commands */
    } action;
};

/* What to do about a refusal, or a reason to wait, that has this fragment. NULL ends a list. */
struct job_advice {
    const char *fragment, *advice;
};

struct scheduler {
    const struct scheduler_ops *ops;
    char cluster[512]; /* where its commands are aimed, as cluster_of gives it; or empty */
    bool no_history;   /* learned: it keeps no record of ended jobs */
    bool no_throttle;  /* learned: it cannot limit how many of an array run at once */
};

/* Functions that are marked "optional" may be NULL. */
struct scheduler_ops {
    /* ---- Names ---- */
    const char *name;       /* for --on, and in journals: "slurm" */
    const char *title;      /* "Slurm" */
    const char *job_title;  /* "the Slurm job" */
    const char *queue_noun; /* what --partition names: "partition" */
    const char *program;    /* the command that submits, which must be on PATH */

    /* ---- Finding it ---- */
    /* Whether to assume it where the user names none, given the path of `program`. Optional: it is
     * then never assumed. */
    bool (*is_likely)(const char *path);
    /* Refuses commands that only look like this scheduler's. Optional. */
    bool (*check_commands)(struct scheduler *self, struct error *err);

    /* Whether this process has a copy of `program`, and needs none on PATH. Optional. */
    bool (*has_own_program)(void);

    /* ---- Choosing a cluster. All NULL where the commands reach only one. ---- */
    /* Fills in the options that name one: from `recorded`, unless NULL, else from the user's own
     * configuration. It asks no server, and leaves what it cannot find out. */
    void (*locate)(struct spec *spec, const char *recorded);
    char *(*cluster_of)(const struct spec *spec); /* as journals record it; owned */
    char *(*show_cluster)(const char *cluster);   /* as flags; owned */
    bool (*is_same_cluster)(const char *a, const char *b);
    /* Refuses what would keep every job from working there. */
    bool (*check_cluster)(struct scheduler *self, const struct spec *spec, struct error *err);

    /* ---- The user's settings. These ask no scheduler. ---- */
    /* Refuses options that mean nothing here. Optional. */
    bool (*check_spec)(const struct spec *spec, struct error *err);
    /* Refuses a file of this host's that jobs would not see. Unless it `is_given` as an input or
     * a dependency, its path may mean one of their own. Optional. */
    bool (*check_visible)(const struct spec *spec, const char *path, bool is_given,
                          struct error *err);
    /* If this word of --submit-arg, followed by `next`, sets what snug sets: what to do instead.
     * Optional. */
    const char *(*submit_arg_conflict)(const char *arg, const char *next);
    /* Refuses a KEY=VALUE of --select, or of a tier's `select`. Optional. */
    bool (*check_select)(const char *key, const char *value, struct error *err);
    /* Appends what to write in a job script of the user's own to get this memory or time. */
    void (*suggest)(struct strbuf *out, enum resource resource, const struct request *request,
                    int32_t nodes);

    /* ---- Ids. Results are owned by the caller. ---- */
    /* An element's id as users type it, from its submission's id: 41_7, 12[7].host. */
    char *(*join_id)(const char *id, int32_t index);
    /* The reverse. A plain job's id comes back whole, with NO_INDEX. */
    char *(*split_id)(const char *job_id, int32_t *index);
    /* The part of a submission's id that is the same however it is spelled. Optional. */
    char *(*canonical_id)(const char *id);
    /* Appends the ids that a user may mean by `typed`. False if no id has that form. */
    bool (*read_typed_id)(const char *typed, struct strvec *ids);

    /* ---- Submitting and following jobs ---- */
    bool takes_several_partitions; /* for one job */
    bool excludes_nodes;           /* else a job avoids a node by naming others, as its `hosts` */
    bool places_by_select;         /* a tier's `select` picks nodes, not constraint and gpu_type */
    bool drops_late_dependents;    /* a job may never run if one in its `after` has just ended */
    bool places_by_selector;       /* a job lists its tiers, each by its `selector` and `nodes` */
    bool runs_images;              /* a job is a container of --image, so tasks need no wrapper */
    bool forgets_running_jobs;     /* a job that it no longer lists may still run */
    bool keeps_waiting_jobs;       /* a job that was revoked, or has run, may wait for ever */
    bool coordinator_is_one_job;   /* no job can wait for others: one coordinates to the end */
    const struct variable_rule *variables; /* first match wins; a variable with none is kept */
    const char *query_variables[2];        /* NAME=VALUE, set for its commands but not for jobs */
    const struct job_advice *advice;       /* first match wins */
    /* The submit command, and the text for its standard input. Pure. */
    void (*render)(const struct job_spec *job, struct strvec *argv, struct strbuf *input);
    /* *id is set on SUBMIT_ACCEPTED, and err otherwise: its notes are the scheduler's own words,
     * and its hint is the advice for them. */
    enum submit_result (*submit)(struct scheduler *self, const struct job_spec *job, char **id,
                                 struct error *err);
    /* All of this user's live jobs, and perhaps some that have just ended. This is also how a
     * submission whose id never came back is found, by its name. */
    bool (*list)(struct scheduler *self, struct job_rows *rows, struct error *err);
    /* What is remembered of these jobs or submissions, whoever owns them. Forgotten ones, and those
     * that the site hides, have no row. */
    bool (*recall)(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err);
    /* Fills in `log_path` and corrects the exit status, where `recall` cannot. Optional. */
    void (*find_logs)(struct scheduler *self, const char *id, struct job_rows *rows);
    bool (*cancel)(struct scheduler *self, const struct strvec *ids, struct error *err);
    /* Where a job expires unless it is followed: renews its lease. Needed if rows have one. */
    bool (*renew)(struct scheduler *self, const struct job_row *row, struct error *err);

    /* ---- The site ---- */
    /* The tiers of spec's partition, or of all where it names none. They are cut
     * down to the limits on one job. err->code is EACCES if this user may not know. */
    bool (*describe)(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err);
    /* The cluster that answers here (owned), or NULL. Optional where ids name their cluster. */
    char *(*cluster_name)(struct scheduler *self);

    /* ---- Inside a job ---- */
    const char *index_variables[2]; /* those that may hold an array's index */
    const char *array_example;      /* how users submit an array, less its last index */
    /* Fills in all but `ops` and `user`, from the environment. False outside such a job. */
    bool (*enclosing)(struct enclosing_job *job);
    /* Corrects `cpus` and `mem_bytes`, where only the scheduler can tell them. Optional. */
    void (*ask_share)(struct scheduler *self, struct enclosing_job *job);
    /* Whether this cgroup is the job's own, whose limit then outranks `mem_bytes`. Optional. */
    bool (*is_job_cgroup)(const char *dir);
    /* The seconds until the job is ended, and its whole time limit; left as they are where there is
     * no limit or no answer. Optional. */
    void (*time_left)(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                      double *length_s);
    /* Appends the words that run a command, which follows them, once on each node of the job and
     * wait for all. One node's failure leaves the others running. Optional if `nodes` is always 1.
     */
    void (*on_each_node)(const struct enclosing_job *job, struct strvec *argv);
    /* Appends the words that run a command on this node, where it gets the SIGTERM that warns of a
     * preemption; or none if this process gets that itself. Optional. */
    void (*where_warned)(struct strvec *argv);
};

extern const struct scheduler_ops *const schedulers[]; /* the registry; ends with NULL */

/* NULL for ON_LOCAL, and for a name that is not in the registry. */
const struct scheduler_ops *scheduler_find(const char *name);
/* The scheduler that this host seems to belong to, or NULL. */
const struct scheduler_ops *scheduler_detect(void);
/* Fails where its commands are missing, or are another system's. `cluster` may be NULL.
 * There is nothing to close. */
bool scheduler_open(struct scheduler *scheduler, const char *name, const char *cluster,
                    struct error *err);
/* The same for spec->on, and the cluster that the spec names. */
bool scheduler_open_for(struct scheduler *scheduler, const struct spec *spec, struct error *err);
/* As cluster_of; NULL where there is no such choice. The caller frees it. */
char *scheduler_cluster_of(const struct spec *spec);
const char *scheduler_title(const char *name); /* "Slurm"; for ON_LOCAL, "this machine" */
/* The default site of spec->on: as `describe` gives it. The caller frees it with site_free. */
bool scheduler_site(const struct spec *spec, struct site *site, struct error *err);
/* The option that would help, given the words of a refusal or a reason to wait; or NULL. */
const char *scheduler_advise(const struct scheduler_ops *ops, const char *words);
/* As join_id, but NO_INDEX gives the id itself. The caller frees it. */
char *scheduler_job_id(const char *name, const char *id, int32_t index);

/* Refuses a --submit-arg that sets what snug sets: limits, routing and the budget would no longer
 * describe the job. */
bool scheduler_check_args(const struct spec *spec, struct error *err);
/* Refuses a KEY=VALUE of --select for the same reason, or for its form. */
bool scheduler_check_select(const char *key, const char *value, struct error *err);

struct enclosing_job scheduler_enclosing_job(void);
/* The same, with its cores and memory as ask_share gives them. */
struct enclosing_job scheduler_sized_job(void);
/* Names the job in a journal's header, which then borrows from *job. */
void enclosing_job_describe(const struct enclosing_job *job, struct header *header);
/* As time_left. False outside a job, where there is no limit, or where it cannot be learned. */
bool scheduler_job_time(const struct enclosing_job *job, double *left_s, double *length_s);

/* The most jobs in an array: a usual number where the site does not say. */
size_t site_limits_array_size(const struct site_limits *limits);
void site_limits_free(struct site_limits *limits);
