/* sites: the site that a campaign is planned against. */
#pragma once

#include "base/error.h"
#include "model/site.h"
#include "model/spec.h"

/* The site file that applies, else what the scheduler reports, else this machine. Fills a zeroed
 * site, which the caller frees in either case. */
bool sites_find(const struct spec *spec, struct site *site, struct error *err);
/* The same, whatever files there are. */
bool sites_describe(const struct spec *spec, struct site *site, struct error *err);
