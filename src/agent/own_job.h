/* own_job: the scheduler job that this process runs in, where snug submitted it: which job it is,
 * and the settings that were staged for it. */
#pragma once

#include "allocation/staging.h"
#include "model/log_rule.h"

struct own_job {
    uint32_t settings_run;  /* the run that staged the settings */
    uint32_t run_number;    /* the run that submitted it */
    uint32_t first, number; /* of its submission's first job, and its own */
    bool has_neighbours;    /* other agents run in the same job of the scheduler */
    double started_s;       /* on the monotonic clock */
    struct ledger *ledger;  /* holds only the header of that run, and the job's own journal */
    struct staged_settings settings;
    struct site site;        /* borrows from the ledger */
    const struct tier *tier; /* the one that it was sent to */
    struct log_rules rules;
};

/* Fills a zeroed job from the words that its script ends with: DIR NAME SETTINGS RUN TIER FIRST
 * INDEX.
 * Close it whatever the result. */
bool own_job_open(struct own_job *job, const struct strvec *words, struct error *err);
void own_job_close(struct own_job *job);

/* Claims the job's journal, with what `header` says of the node. NULL if that failed: see below. */
struct journal *own_job_claim(struct own_job *job, struct header header, struct error *err);
/* The exit status of a job that could not begin, for this error. */
int own_job_refusal(struct error *err);
