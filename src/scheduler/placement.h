/* placement: a set of tiers, said in the scheduler's terms. Pure. */
#pragma once

#include "scheduler/scheduler.h"

struct placement_query {
    const struct spec *spec;
    const struct site *site;
    const uint8_t *tiers; /* those that the job may use, as positions in the site; at least one */
    size_t tier_count;
    struct request request;
    bool may_shorten; /* `least` is then cut to the time limit that the scheduler reports */
    /* The site was read off the scheduler. The job then stays in one partition, the first that
     * holds it, since the user never agreed to the others. */
    bool discovered;
    const struct site *inventory; /* what the scheduler reports, for its nodes and rules; or NULL */
    const struct strvec *avoid;   /* nodes that keep failing, or NULL */
    uint32_t turn;                /* varies the choice of a host, where one has to be named */
};

/* Fills a zeroed placement, which keeps the job off every other tier. Where the scheduler cannot
 * express the whole set, the job goes to the first tier alone. A node is avoided only while
 * another is left. Returns the position of the first tier that the job may use. */
size_t placement_make(const struct placement_query *query, struct placement *placement);

/* Makes a site file's tiers ready for jobs on spec->on: keeps those of spec's partition, and
 * refuses two that differ in GPU memory or price but in nothing that a job can ask for. Tiers
 * with GPUs are judged only for a campaign `with_gpus`. */
bool placement_prepare_site(const struct spec *spec, bool with_gpus, struct site *site,
                            struct error *err);
