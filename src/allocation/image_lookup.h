/* image_lookup: finds out which image a campaign's --image stands for now, and pins it (see
 * scheduler/image_pin.h). Only the cluster has the way to the registry, and the right to use it, so
 * a tiny job asks. */
#pragma once

#include "model/site.h"
#include "model/spec.h"
#include "store/ledger.h"

/* The look-ups of one call. Its campaigns share an answer. */
struct image_lookup;

/* `notice` gets lines for the user. */
struct image_lookup *image_lookup_new(void (*notice)(void *context, const char *text),
                                      void *context);
void image_lookup_free(struct image_lookup *lookup); /* accepts NULL */

/* Sets *is_new if it wrote the pin, so that results must be judged again. It leaves the pin alone
 * while an earlier run or its jobs still use it. */
bool image_lookup_pin(struct image_lookup *lookup, const struct spec *spec, const struct site *site,
                      const struct ledger *ledger, bool *is_new, struct error *err);
int image_lookup_signal(const struct image_lookup *lookup); /* the one that stopped it, or 0 */
