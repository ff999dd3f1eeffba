/* pack: how tasks become scheduler jobs: which share a request, and how many share a job. Pure. */
#pragma once

#include "model/spec.h"
#include "policy/route.h"

/* What a job asks for beyond its task, so that snug's own limit fires first. Zero for ON_LOCAL. */
struct reserve pack_reserve(const char *on);

/* A task that waits for a job. */
struct pack_item {
    struct request request;
    uint64_t route_key; /* equal where the tiers are the same */
    uint32_t order;     /* among items of one class, lower goes first */
};

uint64_t pack_route_key(const struct route *route);

/* Items that one array can run. */
struct request_class {
    size_t first, count;
    struct request request; /* the largest of each part: at most 12% above any item's */
};

/* Sorts the items into few classes, and returns those. The caller frees them. */
struct request_class *pack_classify(struct pack_item *items, size_t count, size_t *class_count);

struct pack_query {
    const struct spec *spec;
    struct request request; /* of the class */
    struct reserve reserve;
    double typical_s;   /* how long a task takes; negative until some have ended */
    size_t waiting;     /* tasks that have no job yet */
    int64_t width;      /* the most jobs that can run at once; 0: not known */
    int64_t max_time_s; /* of one job, with the reserve; 0: no limit */
};

/* How many tasks one job runs, one after another. */
size_t pack_size(const struct pack_query *query);
/* What a job of so many tasks asks for. Its time may be less than all their limits together:
 * a job leaves unstarted any task whose whole limit no longer fits. */
struct request pack_request(const struct pack_query *query, size_t tasks);
/* How long after its start such a job may still begin a task; 0: for ever. Without this, tasks with
 * no time limit that turn out to be long would all wait behind one another. */
int64_t pack_start_window_s(const struct pack_query *query, const struct request *job);
