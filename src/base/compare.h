/* compare: the order of two numbers, as qsort and bsearch take it. */
#pragma once

#include <stdint.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_int64(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static inline int compare_uint64(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline int compare_float(const void *a, const void *b)
{
    return COMPARE(*(const float *)a, *(const float *)b);
}

static inline int compare_double(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}
