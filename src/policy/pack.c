#include "policy/pack.h"

#include <xxhash.h>

#include "base/compare.h"
#include "base/show.h"

#define JOB_RESERVE_BYTES (64 * MIB)
#define COORDINATOR_TASK_BYTES KIB

struct reserve pack_reserve(const char *on)
{
    return on == ON_LOCAL ? (struct reserve){0} : (struct reserve){JOB_RESERVE_BYTES, 60};
}

int64_t pack_coordinator_bytes(const struct spec *spec, size_t task_count)
{
    return spec->detach ? (int64_t)task_count * COORDINATOR_TASK_BYTES / MIB * MIB : 0;
}

uint64_t pack_route_key(const struct route *route)
{
    return XXH3_64bits(route->tiers, route->tier_count);
}

static int by_kind(const struct pack_item *a, const struct pack_item *b)
{
    int order = COMPARE(a->route_key, b->route_key);
    order = order ? order : COMPARE(a->request.gpus, b->request.gpus);
    order = order ? order : COMPARE(a->request.ranks, b->request.ranks);
    order = order ? order : COMPARE(a->request.nodes, b->request.nodes);
    return order ? order : COMPARE(a->request.cpus, b->request.cpus);
}

static int by_mem(const void *left, const void *right)
{
    const struct pack_item *a = left, *b = right;
    int order = by_kind(a, b);
    return order ? order : COMPARE(a->request.mem_bytes, b->request.mem_bytes);
}

static int by_time(const void *left, const void *right)
{
    const struct pack_item *a = left, *b = right;
    return COMPARE(a->request.time_s, b->request.time_s);
}

static int by_order(const void *left, const void *right)
{
    const struct pack_item *a = left, *b = right;
    return COMPARE(a->order, b->order);
}

/* How many of the sorted items are close enough to the first. "No limit" is close to itself. */
static size_t count_close(const struct pack_item *items, size_t count, enum resource which,
                          int percent)
{
    int64_t least = request_get(&items[0].request, which);
    size_t close = 1;
    while (close < count && by_kind(&items[0], &items[close]) == 0 &&
           (double)(request_get(&items[close].request, which) - least) * 100 <=
               (double)least * percent)
        close++;
    return close;
}

static struct request largest(const struct pack_item *items, size_t count)
{
    struct request most = {0};
    for (size_t i = 0; i < count; i++)
        request_widen(&most, &items[i].request);
    return most;
}

struct request_class *pack_classify(struct pack_item *items, size_t count, int percent,
                                    size_t *class_count)
{
    struct request_class *classes = NULL;
    *class_count = 0;
    if (count > 0)
        qsort(items, count, sizeof *items, by_mem);
    for (size_t at = 0; at < count;) {
        size_t end = at + count_close(items + at, count - at, RESOURCE_MEM, percent);
        qsort(items + at, end - at, sizeof *items, by_time);
        while (at < end) {
            size_t size = count_close(items + at, end - at, RESOURCE_TIME, percent);
            qsort(items + at, size, sizeof *items, by_order);
            *ARRAY_PUSH(classes, *class_count) =
                (struct request_class){at, size, largest(items + at, size)};
            at += size;
        }
    }
    return classes;
}
