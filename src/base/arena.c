#include "base/arena.h"

#include <string.h>

/* Many arenas serve one task or record, and malloc is fastest for blocks of about 1 KiB or less. */
enum { FIRST_BLOCK_BYTES = 1000, LARGEST_BLOCK_BYTES = 1 << 20, ALIGNMENT = 8 };

struct arena_block {
    struct arena_block *previous;
    size_t used, size;
    char bytes[];
};

static void *carve(struct arena *arena, size_t size, size_t alignment)
{
    struct arena_block *block = arena->block;
    size_t at = block ? (block->used + alignment - 1) / alignment * alignment : 0;
    if (!block || at + size > block->size) {
        size_t usual = block ? MIN(2 * block->size, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
        block = xmalloc(sizeof *block + MAX(size, usual));
        block->previous = arena->block;
        block->size = MAX(size, usual);
        arena->block = block;
        at = 0;
    }
    block->used = at + size;
    return block->bytes + at;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return memset(carve(arena, size, ALIGNMENT), 0, size);
}

char *arena_ndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = carve(arena, length + 1, 1);
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

char *arena_dup(struct arena *arena, const char *text)
{
    return text ? arena_ndup(arena, text, strlen(text)) : NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->block) {
        struct arena_block *previous = arena->block->previous;
        free(arena->block);
        arena->block = previous;
    }
}
