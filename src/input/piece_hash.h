/* piece_hash: the hash of a piece's content, taken a part at a time. */
#pragma once

#include <xxhash.h>

#include "model/piece.h"

static inline XXH3_state_t *piece_hash_new(void)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state || XXH3_64bits_reset(state) != XXH_OK)
        abort();
    return state;
}

/* Also begins the next. */
static inline uint64_t piece_hash_take(XXH3_state_t *state)
{
    uint64_t hash = XXH3_64bits_digest(state);
    XXH3_64bits_reset(state);
    return MAX(hash, PIECE_UNREAD + 1);
}
