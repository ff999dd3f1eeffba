/* card: one GPU of this host, or one MIG slice, as far as sharing it out goes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CARDS_MOST = 64 }; /* so that a set of them is one uint64_t */

struct card {
    int64_t total_bytes;   /* 0: not known */
    int64_t others_bytes;  /* what the driver and other programs hold */
    int64_t granted_bytes; /* the shares of our tasks, and what they hold beyond them */
    int32_t tasks;
    bool taken; /* by a task that has it alone */
    bool slice, faulty;
};

struct cards {
    struct card items[CARDS_MOST];
    size_t count;
};

/* One attempt's part of the cards. */
struct portion {
    uint64_t cards; /* a bit for each position */
    int64_t bytes;  /* on each; 0: not known */
    bool alone;     /* no other task joins it */
    bool partial;   /* it could have much more of the same cards */
};

static inline bool cards_include(uint64_t set, size_t position)
{
    return set >> position & 1;
}

/* Counts a portion as given out (sign 1) or as given back (-1). */
static inline void cards_add(struct cards *cards, const struct portion *portion, int sign)
{
    for (size_t i = 0; i < cards->count; i++) {
        if (!cards_include(portion->cards, i))
            continue;
        cards->items[i].granted_bytes += sign * portion->bytes;
        cards->items[i].tasks += sign;
        cards->items[i].taken = sign > 0 && portion->alone;
    }
}
