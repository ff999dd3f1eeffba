/* sites: the site that a campaign is planned against. */
#pragma once

#include "base/error.h"
#include "model/worklist.h"

/* The site file that applies, else what the scheduler reports, else this machine. Fills a zeroed
 * site, which the caller frees in either case. Looking for this machine's GPUs can take seconds,
 * so only `with_gpus` does. */
bool sites_find(const struct spec *spec, bool with_gpus, struct site *site, struct error *err);
/* The same, with GPUs, whatever files there are. */
bool sites_describe(const struct spec *spec, struct site *site, struct error *err);
/* Refuses a plan that fits its site file but not this machine's GPUs, if it has any. */
bool sites_check_gpus(const struct worklist *plan, struct error *err);
