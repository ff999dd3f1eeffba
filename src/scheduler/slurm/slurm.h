/* slurm: Slurm's commands, and pure readers of what they print. A line that has another form,
 * such as a warning or a cluster's heading, is passed over. */
#pragma once

#include "scheduler/scheduler.h"

extern const struct scheduler_ops slurm_ops;

/* Members of the table. */
extern const struct job_advice slurm_advice[];
void slurm_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input);
void slurm_suggest(struct strbuf *out, enum resource resource, const struct request *request,
                   int32_t nodes);
const char *slurm_submit_arg_conflict(const char *arg, const char *next);
bool slurm_check_spec(const struct spec *spec, struct error *err);
bool slurm_enclosing(struct enclosing_job *job);
bool slurm_is_job_cgroup(const char *dir);
void slurm_time_left(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                     double *length_s);
void slurm_where_warned(struct strvec *argv);
void slurm_on_each_node(const struct enclosing_job *job, struct strvec *argv);

/* The value of one of sbatch's options among the --submit-arg words, or NULL; borrowed. */
const char *slurm_user_option(const struct spec *spec, const char *name, char letter);

/* A job's name comes last, since nothing escapes a separator in it. */
#define SLURM_QUEUE_FORMAT "%F|%K|%T|%r|%N|%P|%S|%j"
#define SLURM_ACCOUNT_FIELDS                                                                       \
    "JobID,JobIDRaw,State,ExitCode,ReqTRES,TimelimitRaw,ElapsedRaw,TotalCPU,MaxRSS,NodeList,"      \
    "JobName"
#define SLURM_NODE_FORMAT "%N|%R|%c|%m|%G|%f|%t"
#define SLURM_QOS_FIELDS                                                                           \
    "Name,Flags,MaxWall,MaxTRES,MaxTRESPerNode,GrpTRES,MaxSubmitPU,GrpSubmit,MaxTRESPU,MaxTRESPA," \
    "MinTRES,MaxSubmitPA"
#define SLURM_ASSOCIATION_FIELDS                                                                   \
    "Account,Partition,MaxWall,MaxTRES,MaxTRESPerNode,GrpTRES,MaxSubmit,GrpSubmit,DefaultQOS,QOS"

/* sbatch says this when the controller has no room for the job, and then blocks for 120 s. */
#define SLURM_RETRYING ", sleeping and retrying"

/* `status` is sbatch's exit status, or -1. */
enum submit_result slurm_read_submission(int status, const char *out, const char *errors,
                                         char **id);
void slurm_read_queue(const char *text, struct job_rows *rows);    /* squeue -r */
void slurm_read_accounts(const char *text, struct job_rows *rows); /* sacct -P, steps folded in */
void slurm_read_shown(const char *text, struct job_rows *rows);    /* scontrol -o show job */
/* The value of KEY= in one line of scontrol's, up to white space, or NULL. The caller frees it. */
char *slurm_read_field(const char *line, const char *key);
/* The value of a setting in scontrol show config, or NULL. The caller frees it. */
char *slurm_read_setting(const char *config, const char *key);
/* Where a job's errors went, by its sbatch command line. The caller frees it. */
char *slurm_read_log_path(const struct job_row *row, const char *submit_line, const char *dir);

struct slurm_answers {
    /* What the site's commands printed; "" for one that failed. */
    const char *nodes, *node_details, *partitions, *config, *qos, *associations;
    /* The user's choices, or NULL. */
    const char *account, *chosen_qos, *usual_partitions;
    bool exclusive, reserved; /* the user gave --exclusive, or a reservation */
    const char *arch;         /* this host's */
};

/* What accounting allows one job of this user in one partition. */
struct slurm_limits {
    int64_t time_s, mem_bytes, cpus, gpus, queued_jobs; /* the most; -1: no limit */
    struct request least;                               /* over all nodes */
    int32_t min_nodes;
    bool lifts_time, lifts_min_nodes; /* the QOS sets the partition's own limit aside */
    bool lacks_association;           /* the account is only for other partitions */
    char *qos, *source;               /* owned, or NULL: the job's QOS, and who sets a limit */
};

/* `partition_line` is from scontrol -o show partition. */
void slurm_read_limits(const struct slurm_answers *answers, const char *partition_line,
                       struct slurm_limits *limits);
void slurm_limits_free(struct slurm_limits *limits);
/* The tiers of the `named` partitions, or of all that are open if that is NULL. The default
 * partition's come first; those whose jobs may be preempted, or that may be closed, last. */
void slurm_read_site(const struct slurm_answers *answers, const char *named, struct site *site,
                     struct site_limits *limits);
