/* pack: which tasks are alike enough to go in the same kind of scheduler job. Pure. */
#pragma once

#include "model/spec.h"
#include "policy/route.h"

/* What a job asks for beyond its task, so that snug's own limit fires first. Zero for ON_LOCAL. */
struct reserve pack_reserve(const char *on);
/* What each job of a detached run asks for beyond that, since it may hold the coordinator. */
int64_t pack_coordinator_bytes(const struct spec *spec, size_t task_count);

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
    struct request request; /* the largest of each part */
};

/* Sorts the items into few classes, and returns those, which the caller frees. The memory and time
 * of a class are at most `percent` above those of any of its items. */
struct request_class *pack_classify(struct pack_item *items, size_t count, int percent,
                                    size_t *class_count);
