/* arena: many small allocations that are freed together, with no header on each. */
#pragma once

#include "base/alloc.h"

struct arena {
    struct arena_block *block; /* zeroed means empty */
};

void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull)); /* zeroed */
char *arena_ndup(struct arena *arena, const char *text, size_t length);
char *arena_dup(struct arena *arena, const char *text); /* NULL stays NULL */
void arena_free(struct arena *arena);
