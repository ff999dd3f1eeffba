/* script: the shell script of a batch job, and the parts that submit commands share. Pure text. */
#pragma once

#include "scheduler/job.h"

/* How a job exits when it did none of its work. */
enum job_exit {
    JOB_EXIT_TASKS_FAILED = 94, /* it ran tasks and recorded their ends, but none succeeded */
    JOB_EXIT_SECOND_COPY = 95,  /* its pack was claimed or revoked already */
    JOB_EXIT_UNSEEN = 96,       /* the node cannot see the working or run directory */
    JOB_EXIT_SETUP = 97,        /* --setup failed */
    JOB_EXIT_UNFIT = 98,        /* snug could not start there, and its log says why */
};

/* What a job says if its node cannot run the staged binary: before the path of the same snug that
 * it runs instead, or where there is none. */
#define SCRIPT_RUNS_OTHER "snug: this node does not run the copy in the run directory, but "
#define SCRIPT_CANNOT_RUN "snug: this node cannot run snug"

/* How one scheduler's script differs from another's. */
struct script_style {
    const char *index_variable; /* holds an array's index */
    bool opens_log;             /* the scheduler cannot be given the log's path */
    bool restores_path;         /* the scheduler replaces PATH */
    const char *preamble;       /* further lines, or NULL */
};

void script_write(struct strbuf *out, const struct job_spec *job, const struct script_style *style);
/* Where a job's own output goes. The caller frees it. */
char *script_log_path(const char *log_stem, uint32_t index);

/* These two return owned text. */
char *script_index_range(const struct job_spec *job);                  /* 0-9, or 0-9%2 */
char *script_dependency(const char *kind, const struct job_spec *job); /* KIND:ID:ID, or NULL */
/* Appends a word of --submit-arg. "-l place=excl" given as one word is two for the scheduler. */
void script_add_user_word(struct strvec *argv, const char *word);

/* What to do instead of a --submit-arg, where several schedulers have such an option. */
#define INSTEAD_MPI "use --cpus for threads, and --ranks and --nodes for MPI"
#define INSTEAD_ARRAYS "snug makes the arrays itself: -j limits them, and --pack fills each job"
#define INSTEAD_NAMES "snug finds its jobs by their names: name the campaign with --name"
#define INSTEAD_LOGS "snug keeps each task's output: see 'snug cat'"
#define INSTEAD_LIFE "leave it out: snug submits the jobs, waits for them and retries them itself"
