/* liveness: whether a journal's writer still exists, by the rules of docs/format.md. */
#pragma once

#include "base/arena.h"
#include "store/writer.h"

/* A writer that nothing else can vouch for is over after SILENCE_S without a record. */
enum { HEARTBEAT_S = 30, SILENCE_S = 180 };

/* This process, as a header records it. */
struct process liveness_self(struct arena *arena);
/* Asks the system, and then the scheduler through `jobs`, which may be NULL. `own_job_id` is the
 * job around us, or NULL. */
enum liveness liveness_of(const struct writer *writer, const struct process *self,
                          const char *own_job_id, const struct job_liveness *jobs);
/* For an accepted job with no journal: whether the scheduler has not listed it for as long as
 * jobs->patience_s. *why_pending is the scheduler's reason for it to wait, or NULL. */
bool liveness_unbegun_is_gone(struct job *job, const char *cluster, const struct job_liveness *jobs,
                              const char **why_pending);
/* Whether the process is on this host, and has open the file that `fd` is. */
bool liveness_holds_file(const struct process *process, const struct process *self, int fd);
