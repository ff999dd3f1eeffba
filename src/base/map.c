#include "base/map.h"

#include <string.h>
#include <xxhash.h>

struct map_slot {
    const char *key;
    uint32_t hash, value;
};

static uint32_t hash_key(const char *key)
{
    return (uint32_t)XXH3_64bits(key, strlen(key));
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct map_slot *find_slot(const struct map *map, const char *key, uint32_t hash)
{
    size_t at = (size_t)(((uint64_t)hash * map->capacity) >> 32);
    for (;; at = at + 1 == map->capacity ? 0 : at + 1) {
        struct map_slot *slot = &map->slots[at];
        if (!slot->key || (slot->hash == hash && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static bool has_room(const struct map *map, size_t count)
{
    return count * 5 < map->capacity * 4;
}

void map_reserve(struct map *map, size_t count)
{
    if (has_room(map, count))
        return;
    struct map old = *map;
    map->capacity = count + count / 3 + 8;
    map->slots = xcalloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

uint32_t map_get(const struct map *map, const char *key)
{
    if (!map->count)
        return MAP_MISSING;
    const struct map_slot *slot = find_slot(map, key, hash_key(key));
    return slot->key ? slot->value : MAP_MISSING;
}

uint32_t map_add(struct map *map, const char *key, uint32_t value)
{
    if (!has_room(map, map->count + 1))
        map_reserve(map, map->count + map->count / 2 + 1);
    uint32_t hash = hash_key(key);
    struct map_slot *slot = find_slot(map, key, hash);
    if (!slot->key) {
        *slot = (struct map_slot){key, hash, value};
        map->count++;
    }
    return slot->value;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
