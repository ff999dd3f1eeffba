/* demands: the front of the backlog, sorted into classes of tasks that could share jobs. */
#pragma once

#include "coordinator/backlog.h"

/* How far the requests of one class may differ. */
enum { OWN_JOB_PERCENT = 12, SHARED_JOB_PERCENT = 700 };

struct task_class {
    size_t *positions; /* in the backlog, in the queue's order */
    size_t count;
    bool is_solitary; /* each must have a job to itself */
    struct demand demand;
    struct route route; /* of a job for the largest of them */
};

struct demands {
    struct task_class *classes;
    size_t count;
    size_t sampled; /* how many attempts they hold */
};

/* Fills a zeroed struct from the first `most` attempts. Their classes are taken to go on in the
 * same proportions in the rest of the queue. A failure fails the session. */
void demands_find(struct demands *demands, const struct coordinator *run, struct backlog *backlog,
                  size_t most);
/* The same for some positions whose attempts are to get a job each, in far narrower classes. Their
 * requests become those for a task that cannot grow in place. */
void demands_find_own(struct demands *demands, const struct coordinator *run,
                      struct backlog *backlog, const size_t *positions, size_t count);
void demands_free(struct demands *demands);

/* Sets the route of a class that has its demand, and this task among others. */
bool demands_route(const struct job_def *def, const struct task *task, struct task_class *class,
                   struct error *err);
/* The rules for the class's jobs, less the room that there is for them. */
struct provision_rules demands_rules(const struct job_def *def, const struct task_class *class);
