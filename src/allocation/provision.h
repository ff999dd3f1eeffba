/* provision: how many jobs a class of tasks should get, and of what size. Pure.
 *
 * A few tasks, and long ones, get a job each. Others share jobs, in which they run side by side.
 * A shared job is *fed* while it runs, or else gets all its tasks when it is submitted. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "policy/admit.h"
#include "policy/route.h"

/* Tasks that are alike enough to share jobs, and have none yet. */
struct demand {
    struct request largest;  /* of each part */
    int64_t mean_bytes;      /* of memory, that those next in turn will hold */
    int64_t growth_bytes;    /* the part of that which they gain in place */
    int64_t deviation_bytes; /* from that, by growth in place */
    int64_t error_bytes;     /* the standard error of that mean */
    int64_t high_bytes;      /* that nearly all of them will stay within, or 0 */
    size_t tasks;
    size_t run_tasks; /* in the whole run, of any class */
    double each_s;    /* how long one takes; negative until that is known */
    double waited_s;  /* until then: how long the run has gone on, */
    double running_s; /* and how long its running tasks have */
    /* The shared jobs that will get to such tasks, and how many at once they would run: */
    size_t waiting_jobs, running_jobs, open_slots, running_slots;
};

/* Whether they start with limits well below what they will hold. */
bool demand_starts_low(const struct demand *demand);

/* What the jobs must keep to. */
struct provision_rules {
    const struct spec *spec;
    const struct tier *tier; /* the smallest that they may land on */
    struct reserve reserve;
    int64_t max_time_s; /* of one job; 0: no limit */
    size_t max_jobs;
    size_t max_slots;  /* tasks at once in all of them: what is left of -j, or SIZE_MAX */
    unsigned halvings; /* of their size, after a larger job was refused or was over the budget */
};

enum {
    PROVISION_MAX_HALVINGS = 6, /* beyond this, each task gets a job of its own */
    PROVISION_SHORT_S = 60,     /* a task that takes less is cheap to retry */
};

struct provision {
    size_t jobs;
    struct request request; /* on each node, with the reserve */
    uint32_t agents;        /* the nodes of each job */
    uint32_t slots;         /* the most tasks at once on each; 0: every task gets its own job */
    size_t tasks_each;      /* in each agent's first chunk */
    bool is_fed;
};

struct provision provision_make(const struct demand *demand, const struct provision_rules *rules);

/* What a job of its own asks for a task. */
struct request provision_own_request(const struct request *task, struct reserve reserve);
/* What the tasks of one agent may hold together. */
struct load provision_capacity(const struct submit *job, struct reserve reserve);
/* How many of the demand's tasks that is at once. */
size_t provision_slots(const struct submit *job, const struct demand *demand,
                       struct reserve reserve);
/* The memory that the job would be given if it were submitted now, over what it has. It is as near
 * to 1 as the demand's error allows, so that no job is replaced for a run of chance. */
double provision_needed_share(const struct submit *job, const struct demand *demand,
                              const struct provision_rules *rules);

/* A running job, beside the work that is left. */
struct replacement {
    double share;         /* provision_needed_share */
    double age_s, left_s; /* how long it has run, and how long the present jobs would still take */
    double each_s;        /* of a task; negative if not known */
    double queued_s;      /* what a new job would wait */
    bool could_refill;    /* more tasks are left than it has slots */
    bool tasks_grow;      /* in place, so that they are paused or killed where memory is short */
};

/* Whether it should take no more tasks, and leave them to a job of the right size. */
bool provision_should_replace(const struct replacement *job);

/* One job that is all of these nodes, which the user has already. */
struct provision provision_on_nodes(struct request node, uint32_t nodes,
                                    const struct demand *demand,
                                    const struct provision_rules *rules);

/* Refuses an --allocation that no tier holds, or that leaves no room for a task. */
bool provision_check(const struct spec *spec, const struct site *site, struct reserve reserve,
                     struct error *err);
