/* shard: one of N fixed parts of a campaign's tasks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct shard {
    uint32_t index, count; /* count 0 or 1: every task */
};

/* XXH64 of the id modulo N, so that a new input moves no other. */
uint32_t shard_of(const char *id, uint32_t count);
bool shard_holds(struct shard shard, const char *id);
bool shard_overlaps(struct shard a, struct shard b);
