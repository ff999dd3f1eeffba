/* share: which of this host's GPUs a request gets. Pure. */
#pragma once

#include "model/gpu.h"
#include "model/site.h"

struct gpu_request {
    int32_t count;
    int64_t bytes; /* on each; 0: whole cards, of any size */
    bool alone;
    /* An empty card of that size will do with so much of it free, even if that is less than
     * `bytes`. 0: it will not. */
    int min_free_percent;
    bool ignores_others; /* what other programs hold only decides which cards are best */
};

enum share_availability {
    SHARE_NOW,
    SHARE_AFTER_OURS,   /* once some of our own tasks have ended */
    SHARE_AFTER_OTHERS, /* only if other programs let go of memory */
    SHARE_NEVER,
};

/* Takes the smallest cards that have room, so that large ones stay free for large requests; of
 * equal cards, the least busy, and then the tightest fit. A request of no size takes the largest,
 * and no display adapter. With SHARE_NOW, the share is the one to give. With SHARE_AFTER_OURS, it
 * names the cards to wait for. */
enum share_availability share_choose(const struct gpu_states *all, const struct gpu_request *want,
                                     struct gpu_share *share);
/* Takes out of `gpus` what a request that is ahead in the queue has, or is waiting for. Whatever
 * is chosen from the rest cannot keep it waiting for ever. */
void share_set_aside(struct gpu_states *gpus, const struct gpu_request *ahead);

/* The size of the smallest card among the `count` largest that one task could have: 0 if that is
 * not known, and -1 if there are not so many. */
int64_t share_largest_bytes(const struct gpu_states *gpus, int32_t count);
/* Replaces the site's only tier, a host, with one for each size of card, which has as many GPUs
 * as one task could have of at least that size. */
void share_add_tiers(const struct gpu_states *gpus, struct site *site);
