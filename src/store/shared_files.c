#include "store/shared_files.h"

#include "base/alloc.h"
#include "base/map.h"

struct shared_files {
    struct arena arena;
    struct dep_list *lists;
    size_t count;
    struct map positions; /* from a hash as text, into `lists` */
};

struct shared_files *shared_files_new(void)
{
    return xcalloc(1, sizeof(struct shared_files));
}

void shared_files_free(struct shared_files *self)
{
    map_free(&self->positions);
    free(self->lists);
    arena_free(&self->arena);
    free(self);
}

struct hash_text {
    char text[17];
};

static struct hash_text hash_text_of(uint64_t hash)
{
    struct hash_text key = {""};
    for (size_t i = 0; i < 16; i++, hash >>= 4)
        key.text[i] = (char)('a' + (hash & 15));
    return key;
}

const struct dep_list *shared_files_find(const struct shared_files *self, uint64_t hash)
{
    uint32_t at = map_get(&self->positions, hash_text_of(hash).text);
    return at == MAP_MISSING ? NULL : &self->lists[at];
}

void shared_files_add(struct shared_files *self, uint64_t hash, struct dep_list given)
{
    struct dep_list list = given;
    if (shared_files_find(self, hash))
        return;
    list.items = arena_alloc(&self->arena, list.count * sizeof *list.items);
    for (size_t i = 0; i < list.count; i++) {
        list.items[i] = given.items[i];
        list.items[i].path = arena_dup(&self->arena, list.items[i].path);
        list.items[i].word = NULL;
    }
    map_add(&self->positions, arena_dup(&self->arena, hash_text_of(hash).text),
            (uint32_t)self->count);
    *ARRAY_PUSH(self->lists, self->count) = list;
}
