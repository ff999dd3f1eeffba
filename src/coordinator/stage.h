/* stage: one campaign of a call, with the settings, site and rules that it borrows. */
#pragma once

#include <poll.h>

#include "plan/foresight.h"
#include "plan/planner.h"
#include "settings/campaigns.h"

/* The job that a later coordinator of a detached run lives in. */
struct round_host {
    int agent_fd; /* becomes readable when the job's agent has ended; -1 in a backstop */
    uint32_t run_number, number;
};

/* Returns whether the job's agent has ended, having waited for that at most so long. */
static inline bool round_host_await_end(const struct round_host *host, int wait_ms)
{
    return poll(&(struct pollfd){.fd = host->agent_fd, .events = POLLIN}, 1, wait_ms) > 0;
}

struct stage {
    struct spec spec;
    struct site site;
    struct log_rules rules;
    struct planner *planner;       /* NULL until planning begins */
    const struct plan *plan;       /* the planner's */
    struct strvec environment;     /* after --setup, once that has run on this machine */
    struct strvec later;           /* the names of the call's campaigns after it */
    bool will_run;                 /* for the definition */
    int signal;                    /* the one that stopped it after its planning, or 0 */
    const struct round_host *host; /* or NULL */
};

/* Reads the settings into a zeroed stage. Close it whatever the result. */
bool stage_open(struct stage *stage, const struct campaigns *campaigns, size_t index,
                struct error *err);
void stage_close(struct stage *stage);
/* Gives this process the stage's environment: what --setup exports if the tasks run on this
 * machine, and else the one that snug started with. Planning does so too. No thread may be running.
 */
bool stage_enter(struct stage *stage, struct error *err);
/* Starts a new planner, for a caller that lists the tasks itself in the list that it returns. It
 * borrows the site. */
struct tasklist *stage_fresh_plan(struct stage *stage, const struct site *site);
/* The exit status for a stage that could not be planned: a refusal, or the signal that stopped it.
 */
int stage_refusal_status(const struct stage *stage);

/* Lists the inputs and plans, afresh if that was done before. */
bool stage_plan(struct stage *stage, struct error *err);
/* The same for a campaign that comes after others which have yet to run, as if they had
 * succeeded. Inputs that are not there yet are no failure: *planned is then false. */
bool stage_foresee(struct stage *stage, const struct foresight *earlier, bool *planned,
                   struct error *err);
/* Refuses a plan that cannot work. Unless `to_run`, a site file alone is the judge. */
bool stage_check(const struct stage *stage, bool to_run, struct error *err);
