/* map: strings to small numbers, usually positions in an array. A zeroed map is empty.
 * Keys are borrowed, and must outlive the map. Nothing is ever removed. */
#pragma once

#include "base/alloc.h"

#define MAP_MISSING UINT32_MAX

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

uint32_t map_get(const struct map *map, const char *key); /* or MAP_MISSING */
/* Stores the value unless the key is there already. Returns the value that the key now has. */
uint32_t map_add(struct map *map, const char *key, uint32_t value);
/* Sizes the map for `count` keys at once, which saves growing it in steps. */
void map_reserve(struct map *map, size_t count);
void map_free(struct map *map);
