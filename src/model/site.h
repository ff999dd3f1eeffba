/* site: the classes of node that tasks can go to. */
#pragma once

#include "base/str.h"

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
    char *constraint;
    char *gpu_type;
    char *nodes;         /* a host list such as gpu[01-04] */
    struct pairs select; /* added to PBS's chunk */
};

struct site {
    struct tier *tiers;
    size_t tier_count;
    char *source;    /* for messages: a file's path, "this machine", "Slurm" */
    bool discovered; /* read off the scheduler, not written by the user */
};

bool site_has_gpu(const struct site *site);
void site_free(struct site *site);
