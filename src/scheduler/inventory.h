/* inventory: gathers a scheduler's nodes into tiers. */
#pragma once

#include "model/site.h"

struct inventory {
    struct site site;
    struct strvec nodes[SITE_MAX_TIERS];
};

/* `node` describes one node in one partition, with the node's name as `name`; it is borrowed.
 * Nodes that differ only by a few percent of memory share a tier, which has the least. */
void inventory_add(struct inventory *inventory, const struct tier *node);
/* Names the tiers and hands them over, leaving nothing to free. */
void inventory_finish(struct inventory *inventory, struct site *site);
