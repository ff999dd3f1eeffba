/* preemption: brings a site's warning of a preemption to this process, as a SIGTERM, where the
 * scheduler sends it only to a job's steps. It keeps one idle step, which passes the signal on. */
#pragma once

#include "plan/job_def.h"

struct preemption_watch;

/* Returns once the step listens. NULL if none is needed, because the scheduler warns this process
 * itself or the tasks have no use for a warning, or if none could be started. */
struct preemption_watch *preemption_watch_open(const struct job_def *def);
void preemption_watch_close(struct preemption_watch **watch); /* for AUTO */
