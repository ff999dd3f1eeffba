/* entry: the first process of a job that is a container. It does what scheduler/script.h has a
 * shell do, since an image may have neither a shell nor a C library that snug can use. */
#pragma once

#include "base/error.h"
#include "scheduler/job.h"

/* Copies what the job's program needs to run in any image, to the folder PROGRAM.libs beside it.
 * `helper`, unless NULL, is a program on PATH that the job will run too. */
bool entry_stage(const struct job_spec *job, const char *helper, struct error *err);
/* Appends the container's command. */
void entry_add_command(struct strvec *argv, const struct job_spec *job);
/* Inside such a job: appends the words that run that helper. False if it was not staged. */
bool entry_add_helper(struct strvec *argv, const char *helper);

/* The whole life of that process, given the words after `_entry`. Returns its exit status. */
int entry_run(const struct strvec *words, struct error *err);
