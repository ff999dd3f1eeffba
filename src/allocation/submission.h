/* submission: one array of jobs in the scheduler's terms: its name, its nodes and its command. */
#pragma once

#include "allocation/staging.h"
#include "policy/route.h"
#include "scheduler/scheduler.h"

/* The jobs that are wanted. */
struct array_request {
    uint32_t count;
    uint32_t throttle;      /* the most that run at once; 0: all */
    struct request request; /* of each, with the reserve */
    struct route route;
    /* For the next round of a detached run, the ids of the arrays that must end first. NULL for
     * jobs that run an agent. */
    const struct strvec *after;
    int64_t delay_s;        /* as in struct job_spec */
    uint32_t agents, slots; /* as in struct submit */
    bool is_fed;
    bool may_shrink; /* the jobs ask for more than one of their tasks needs alone */
};

/* Where and how they are submitted. All is borrowed. */
struct submission_context {
    const struct spec *spec;
    const struct site *site;
    const struct ledger *ledger;
    const struct staging *staging;
    const char *on; /* the scheduler's name */
    uint32_t run_number;
    const struct site *inventory; /* the scheduler's nodes, or NULL */
    const struct strvec *avoid;   /* or NULL */
};

struct submission_draft;

/* For the jobs numbered from `first`. It borrows the spec, site and staging. */
struct submission_draft *submission_draft(const struct submission_context *context,
                                          const struct array_request *wanted, uint32_t first);
void submission_draft_free(struct submission_draft **draft); /* for AUTO */
/* For the journal, and for the scheduler. Both are borrowed. */
const struct submit *submission_record(const struct submission_draft *draft);
const struct job_spec *submission_job_spec(const struct submission_draft *draft);

/* The longest job that the route's first choice of tier allows; 0: no limit. */
int64_t submission_max_time_s(const struct site *site, const struct route *route);
/* The smallest tier that a job on the route may land on. */
const struct tier *submission_tier(const struct site *site, const struct route *route);
