/* alloc: memory that is always there. Running out aborts; every other failure is returned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* Calls fn(&variable) when its scope ends. Initialise the variable where it is declared. */
#define AUTO(fn) __attribute__((cleanup(fn)))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));

/* For AUTO, on a variable of any pointer type that came from the functions above. */
static inline void ptr_free(void *variable)
{
    free(*(void **)variable);
}

/* Takes a pointer out of an AUTO variable, leaving NULL. */
#define STEAL(variable)                                                                            \
    ({                                                                                             \
        __typeof__(variable) stolen_ = (variable);                                                 \
        (variable) = NULL;                                                                         \
        stolen_;                                                                                   \
    })

/* Makes room for one more element in an array that only ever grew through this function.
 * The capacity is implied by count: the next power of two. The new element is zeroed. */
void *array_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Appends a zeroed element to `items`, of which there are `count`, and yields its address. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = array_grow((items), (count), sizeof(__typeof__(*(items)))), &(items)[(count)++])
