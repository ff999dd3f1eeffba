#include "model/shard.h"

#include <string.h>
#include <xxhash.h>

/* XXH64 of the id modulo N, so that a new input moves no other. */
static uint32_t shard_of(const char *id, uint32_t count)
{
    return count > 1 ? (uint32_t)(XXH64(id, strlen(id), 0) % count) : 0;
}

bool shard_holds(struct shard shard, const char *id)
{
    return shard_of(id, shard.count) == shard.index;
}

bool shard_overlaps(struct shard a, struct shard b)
{
    return a.count != b.count || a.index == b.index;
}
