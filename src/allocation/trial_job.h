/* trial_job: one tiny job that is submitted as a campaign's would be, to learn what a node sees. */
#pragma once

#include "base/json.h"
#include "scheduler/scheduler.h"

struct trial_job {
    struct request request; /* what it needed, before the site's rules */
    const struct tier *tier;
    char *job_id;
    struct json *report; /* what `snug _doctor` wrote on the node */
    char *own_program;   /* what ran there in place of the run directory's copy, or NULL */
};

/* Submits it to spec->on from the working directory, with its files beside spec->dir, and waits.
 * It says on standard error why it waits. SIGINT or SIGTERM cancels it. Fills a zeroed trial, which
 * borrows from the site, and which the caller frees in either case. */
bool trial_job_run(const struct spec *spec, const struct site *site, struct trial_job *trial,
                   struct error *err);
void trial_job_free(struct trial_job *trial);

/* Fill in the first field, and zero the rest. */
struct trial_image {
    bool asks_registry; /* else a node's own copy will do */
    char *id;   /* as in struct job_row; NULL if the registry was asked, and did not give it */
    int signal; /* the one that cancelled the job, or 0 */
};

/* Learns from such a job which image the spec's stands for. It waits out a scheduler that is full
 * or does not answer, and leaves no job behind. */
bool trial_job_find_image(const struct spec *spec, const struct site *site,
                          struct trial_image *image, struct error *err);
void trial_image_free(struct trial_image *image);

/* What marks the report's line in the job's log. */
#define TRIAL_REPORT_MARK "snug-node: "
