/* round: one later coordinator of a detached run. It goes on exactly where the last one left off.
 *
 * It runs in a job of tasks (coordinator/hosting.h), or else in a backstop
 * (coordinator/backstop.h). A backstop that finds the campaign ended starts the stages that come
 * after it instead. */
#pragma once

#include "agent/own_job.h"
#include "coordinator/sequence.h"

/* Runs a round in the job that `words` describe, as for own_job_open. `host` is NULL in the
 * backstop, and `orders_run` is then 0. */
typedef struct stage_result round_coordinator(const struct strvec *words,
                                              const struct round_host *host, uint32_t orders_run,
                                              struct error *err);

/* What a round_coordinator does, once it has opened the job. It takes the job's spec. */
struct stage_result round_run(struct own_job *job, const struct round_host *host,
                              uint32_t orders_run, const struct presenter *presenter,
                              struct error *err);
