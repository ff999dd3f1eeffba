/* slurm: Slurm's commands, and pure readers of what they print. A line that has another form,
 * such as a warning or a cluster's heading, is passed over. */
#pragma once

#include "scheduler/scheduler.h"

extern const struct scheduler_ops slurm_ops;

/* Members of the table. */
void slurm_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input);
void slurm_suggest(struct strbuf *out, enum resource resource, const struct request *request,
                   int32_t nodes);
const char *slurm_submit_arg_conflict(const char *arg, const char *next);
bool slurm_check_spec(const struct spec *spec, struct error *err);
bool slurm_enclosing(struct enclosing_job *job);
bool slurm_is_job_cgroup(const char *dir);
void slurm_time_left(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                     double *length_s);
void slurm_on_each_node(const struct enclosing_job *job, struct strvec *argv);

/* The value of one of sbatch's options among the --submit-arg words, or NULL; borrowed. */
const char *slurm_user_option(const struct spec *spec, const char *name, char letter);

/* A job's name comes last, since nothing escapes a separator in it. */
#define SLURM_QUEUE_FORMAT "%F|%K|%T|%r|%N|%j"
#define SLURM_ACCOUNT_FIELDS                                                                       \
    "JobID,JobIDRaw,State,ExitCode,ReqTRES,TimelimitRaw,ElapsedRaw,TotalCPU,MaxRSS,NodeList,"      \
    "JobName"
#define SLURM_NODE_FORMAT "%N|%R|%c|%m|%G|%f|%t"
#define SLURM_QOS_FIELDS "Name,MaxWall,MaxTRES,MaxSubmitPU"
#define SLURM_ASSOCIATION_FIELDS "Account,MaxWall,MaxTRES,MaxSubmit,DefaultQOS"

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
/* cpu=1,mem=50M,gres/gpu=2 */
void slurm_read_resources(const char *list, struct request *request);
/* Where a job's errors went, by its sbatch command line. The caller frees it. */
char *slurm_read_log_path(const struct job_row *row, const char *submit_line, const char *dir);

/* What the site's commands printed; "" for one that failed. */
struct slurm_answers {
    const char *nodes, *partitions, *config, *qos, *associations;
    const char *account, *chosen_qos; /* the user's, or NULL */
};

void slurm_read_limits(const struct slurm_answers *answers, struct site_limits *limits);
/* The default partition's tiers come first, and those whose jobs may be preempted last. */
void slurm_read_site(const struct slurm_answers *answers, const char *partitions,
                     struct site *site);
