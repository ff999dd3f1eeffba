/* fact_cache: the measures and the probes' answers that formulas ask for. Each is taken once, and
 * kept in the campaign's folder for later runs. */
#pragma once

#include "command/container.h"
#include "policy/size.h"

struct fact_cache;

/* Borrows all, and takes the measures that the sizer's formulas use. NULL on failure. */
struct fact_cache *fact_cache_open(const struct spec *spec, const struct pairs *identity,
                                   const struct tasklist *tasks, const struct sizer *sizer,
                                   const struct container *container, const char *spool_dir,
                                   struct error *err);
void fact_cache_close(struct fact_cache *cache); /* accepts NULL */
struct facts fact_cache_facts(struct fact_cache *cache);

/* Failing is harmless. Only the first load reads anything. */
void fact_cache_load(struct fact_cache *cache);
void fact_cache_save(struct fact_cache *cache);
/* Loads, and runs the probes of these tasks, as prober_run does. */
bool fact_cache_probe(struct fact_cache *cache, const uint32_t *positions, size_t count,
                      int *signal, struct error *err);
