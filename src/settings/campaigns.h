/* campaigns: what a call of run, plan or exec asks for, from its flags and perhaps a YAML file. */
#pragma once

#include "settings/args.h"

struct campaigns;

/* The one campaign of a command line, or those of the file (-f, else snug.yaml) that the operands
 * name; all of them if there are none. Borrows `call`. On failure: NULL, with err set. */
struct campaigns *campaigns_open(const struct invocation *call, struct error *err);
/* At least 1. They are in the order to run them: each comes after those that its `after` names. */
size_t campaigns_count(const struct campaigns *campaigns);
/* Fills a zeroed spec, which the caller frees. Every fault was found by campaigns_open.
 * Only the request, `let` and `env` depend on site_has_gpu: ask with false to learn the site. */
void campaigns_spec(const struct campaigns *campaigns, size_t index, bool site_has_gpu,
                    struct spec *spec);
/* Whether its settings depend on site_has_gpu. */
bool campaigns_adapts_to_gpu(const struct campaigns *campaigns, size_t index);
void campaigns_close(struct campaigns **campaigns); /* for AUTO; accepts NULL */
