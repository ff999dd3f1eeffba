/* shard: one of N fixed parts of a campaign's tasks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct shard {
    uint32_t index, count; /* count 0 or 1: every task */
};

bool shard_holds(struct shard shard, const char *id);
bool shard_overlaps(struct shard a, struct shard b);
