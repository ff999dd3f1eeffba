#include "policy/pack.h"

#include <math.h>
#include <xxhash.h>

#include "base/show.h"
#include "model/history.h"

enum {
    CLASS_PERCENT = 12,
    SHORT_TASK_S = 60,  /* below this, a job of its own costs about as much as the task */
    MIN_JOB_S = 2,      /* spreading work more thinly than this gains nothing */
    TARGET_JOB_S = 300, /* little is lost with a job this long, and little spent on starting it */
    USUAL_WIDTH = 32,   /* how many jobs to spread short tasks over, without -j */
    MAX_TASKS = 10000,  /* in a pack that snug sizes */
    TIME_ALLOWANCE = 3, /* times the typical duration, for each task of such a pack */
};

struct reserve pack_reserve(const char *on)
{
    return on == ON_LOCAL ? (struct reserve){0} : (struct reserve){JOB_RESERVE_BYTES, 60};
}

uint64_t pack_route_key(const struct route *route)
{
    return XXH3_64bits(route->tiers, route->tier_count);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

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
static size_t count_close(const struct pack_item *items, size_t count, enum resource which)
{
    int64_t least = request_get(&items[0].request, which);
    size_t close = 1;
    while (close < count && by_kind(&items[0], &items[close]) == 0 &&
           (double)(request_get(&items[close].request, which) - least) * 100 <=
               (double)least * CLASS_PERCENT)
        close++;
    return close;
}

static struct request largest(const struct pack_item *items, size_t count)
{
    struct request most = {0};
    for (size_t i = 0; i < count; i++)
        for (int part = 0; part < RESOURCE_COUNT; part++)
            if (request_get(&items[i].request, part) > request_get(&most, part))
                request_set(&most, part, request_get(&items[i].request, part));
    return most;
}

struct request_class *pack_classify(struct pack_item *items, size_t count, size_t *class_count)
{
    struct request_class *classes = NULL;
    *class_count = 0;
    if (count > 0)
        qsort(items, count, sizeof *items, by_mem);
    for (size_t at = 0; at < count;) {
        size_t end = at + count_close(items + at, count - at, RESOURCE_MEM);
        qsort(items + at, end - at, sizeof *items, by_time);
        while (at < end) {
            size_t size = count_close(items + at, end - at, RESOURCE_TIME);
            qsort(items + at, size, sizeof *items, by_order);
            *ARRAY_PUSH(classes, *class_count) =
                (struct request_class){at, size, largest(items + at, size)};
            at += size;
        }
    }
    return classes;
}

static double typical_s(const struct pack_query *query)
{
    return query->typical_s < 0 ? -1 : fmax(query->typical_s, 0.001);
}

static double automatic_size(const struct pack_query *query)
{
    double each_s = typical_s(query);
    if (each_s < 0 || each_s >= SHORT_TASK_S)
        return 1;
    double spread =
        ceil((double)query->waiting / (double)(query->width ? query->width : USUAL_WIDTH));
    double size = query->width ? spread : fmax(spread, MIN_JOB_S / each_s);
    return fmin(size, TARGET_JOB_S / each_s);
}

size_t pack_size(const struct pack_query *query)
{
    const struct spec *spec = query->spec;
    if (spec->pack_tasks > 0)
        return (size_t)spec->pack_tasks;
    double each_s = typical_s(query) >= 0 ? typical_s(query) : (double)query->request.time_s;
    double size = automatic_size(query);
    if (spec->pack_s > 0)
        size = each_s > 0 ? (double)spec->pack_s / each_s : 1;
    if (query->max_time_s > 0 && each_s > 0)
        size = fmin(size, (double)(query->max_time_s - query->reserve.time_s) / each_s);
    return (size_t)fmax(fmin(size, MAX_TASKS), 1);
}

struct request pack_request(const struct pack_query *query, size_t tasks)
{
    struct request job = query->request;
    if (job.mem_bytes > 0)
        job.mem_bytes += query->reserve.mem_bytes;
    if (job.time_s == 0)
        return job;
    double each_s = (double)job.time_s;
    if (typical_s(query) >= 0 && query->spec->pack_tasks == 0)
        each_s = fmin(each_s, typical_s(query) * TIME_ALLOWANCE);
    int64_t alone_s = job.time_s + query->reserve.time_s;
    job.time_s = alone_s + (int64_t)fmin(ceil(each_s * (double)(tasks - 1)), INT32_MAX);
    if (query->max_time_s > 0)
        job.time_s = MAX(MIN(job.time_s, query->max_time_s), alone_s);
    return job;
}

int64_t pack_start_window_s(const struct pack_query *query, const struct request *job)
{
    if (job->time_s > 0 || query->spec->pack_tasks > 0)
        return job->time_s;
    return 2 * MAX(query->spec->pack_s, TARGET_JOB_S);
}
