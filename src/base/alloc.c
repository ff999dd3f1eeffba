#include "base/alloc.h"

#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
    if (memory)
        return memory;
    fputs("error: snug itself ran out of memory; what was recorded is kept\n"
          "help: give it more (see 'ulimit -v'), or fewer inputs at a time\n",
          stderr);
    abort();
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *array_grow(void *items, size_t count, size_t size)
{
    if (!items || (count & (count - 1)) == 0)
        items = xrealloc(items, count ? 2 * count : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}
