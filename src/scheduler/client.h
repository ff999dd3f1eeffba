/* client: runs a scheduler's client commands, which may hang for as long as its server does. */
#pragma once

#include "os/subprocess.h"
#include "scheduler/scheduler.h"

/* As subprocess_run, with the time limit and the environment for this scheduler's commands. */
bool client_run(struct scheduler *scheduler, const struct strvec *argv,
                struct process_result *result, struct error *err);
/* The same, for words that end with NULL. */
bool client_ask(struct scheduler *scheduler, struct process_result *result, struct error *err, ...)
    __attribute__((sentinel));
bool client_said(const struct process_result *result, const char *fragment); /* on standard error */

/* What a submit command's answer means. `status` is its exit status, or -1. */
typedef enum submit_result submission_reader(int status, const char *out, const char *errors,
                                             char **id);
/* A back end's `submit`: renders the job, runs the command, and has `read` interpret the answer.
 * `stop_at`, unless NULL, is what the command says before it blocks; it is then killed. */
enum submit_result client_submit(struct scheduler *scheduler, const struct job_spec *job,
                                 submission_reader *read, const char *stop_at, char **id,
                                 struct error *err);
/* The same, for a job that is rendered already. */
enum submit_result client_submit_text(struct scheduler *scheduler, const struct strvec *argv,
                                      const char *input, submission_reader *read,
                                      const char *stop_at, char **id, struct error *err);

/* Whether NAME=VALUE is passed on to this scheduler's commands, and so to its jobs. */
bool client_keeps_variable(const char *entry, const struct scheduler_ops *ops, bool inside_job);
/* The user's login name, or the number where there is none. The caller frees it. */
char *client_user(void);
