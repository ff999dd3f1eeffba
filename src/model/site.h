/* site: the classes of node that tasks can go to. */
#pragma once

#include "base/str.h"
#include "model/request.h"

enum { SITE_MAX_TIERS = 256 };

/* Strings are owned, and NULL where not given. */
struct tier {
    char *name;
    int32_t cpus, gpus;
    int64_t mem_bytes;
    int64_t vram_bytes; /* of each GPU; 0: not known */
    int64_t max_time_s; /* 0: no limit */
    double price;       /* per node-hour; NAN: not given */
    char *partition;    /* or PBS's queue */
    bool display;       /* its GPUs are display adapters, for requests that state their vram */
    char *constraint;
    char *gpu_type;
    char *nodes;               /* a host list such as gpu[01-04] */
    struct pairs select;       /* added to PBS's chunk */
    struct pairs selector;     /* the labels of its nodes, on Kubernetes */
    struct strvec tolerations; /* the keys of their taints */

    /* The site's rules for one job here; 0 where it has none. */
    struct request least; /* the smallest, on each node. With `gpus`, no task without one fits */
    int32_t min_nodes, max_nodes;
    int32_t cpu_step;          /* cores are given in multiples of this */
    int64_t mem_per_cpu_bytes; /* more memory than this for each core takes more cores */
    bool whole_node;           /* a job gets all of its nodes, whatever it asks for */
    bool omit_mem;             /* memory is not scheduled, and a job must not ask for any */
};

struct site {
    struct tier *tiers;
    size_t tier_count;
    char *source;    /* for messages: a file's path, "this machine", "Slurm" */
    bool discovered; /* read off the scheduler, not written by the user */
};

/* What a job must ask of each node of this tier to get `request`: it is raised to the rules.
 * The cores of a rank stay as they are. */
struct request site_fit(const struct tier *tier, const struct request *request);
/* What that job then holds on each node, and is charged for: `ranks` is 0, and `cpus` is the
 * node's. It has at least `min_nodes`. */
struct request site_charge(const struct tier *tier, const struct request *request);
/* Whether the same rules apply to a job on either. */
bool tier_rules_equal(const struct tier *a, const struct tier *b);

const struct tier *site_find_tier(const struct site *site, const char *name); /* or NULL */
bool site_has_gpu(const struct site *site);
void tier_free(struct tier *tier);
void site_free(struct site *site);
