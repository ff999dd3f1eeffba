/* image_lookup: finds out which image a campaign's --image stands for now, and pins it (see
 * scheduler/image_pin.h). Only the cluster has the way to the registry, and the right to use it, so
 * a tiny job asks. */
#pragma once

#include "scheduler/image_pin.h"
#include "store/ledger.h"

/* The last answer, which the campaigns of one call share. Start with a zeroed one. */
struct image_lookup_cache {
    char *question;
    struct image_pin answer;
};

void image_lookup_cache_free(struct image_lookup_cache *cache);

struct image_lookup_result {
    bool is_new;  /* the pin was written, so results must be judged again */
    char *notice; /* or NULL; the caller frees it */
    int signal;   /* the one that stopped it, or 0 */
};

/* Leaves the pin alone while an earlier run or its jobs still use it. */
bool image_lookup_pin(const struct spec *spec, const struct site *site, const struct ledger *ledger,
                      struct image_lookup_cache *cache, struct image_lookup_result *result,
                      struct error *err);
