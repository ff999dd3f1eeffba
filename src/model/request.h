/* request: what one attempt may use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum resource {
    RESOURCE_MEM,
    RESOURCE_TIME,
    RESOURCE_CPUS,
    RESOURCE_GPUS,
    RESOURCE_VRAM,
    RESOURCE_RANKS,
    RESOURCE_NODES,
};
enum { RESOURCE_COUNT = RESOURCE_NODES + 1 };

enum { MIN_GRACE_S = 2, MAX_GRACE_S = 10 };

struct request {
    int64_t mem_bytes;  /* 0: no limit */
    int64_t time_s;     /* 0: no limit */
    int64_t vram_bytes; /* on each GPU; 0: whole cards */
    int32_t cpus;       /* at least 1 */
    int32_t gpus;
    /* Both are 0 unless it is an MPI task. Then cpus is for each rank, and mem and gpus are for
     * each node. */
    int32_t ranks, nodes;
};

int32_t request_nodes(const struct request *request);      /* at least 1 */
int32_t request_node_ranks(const struct request *request); /* on its fullest node; at least 1 */
int64_t request_node_cpus(const struct request *request);  /* the cores on that node */
int64_t request_total_cpus(const struct request *request); /* the cores on all its nodes */

const char *resource_name(enum resource which); /* as in the flags: "mem" */
int64_t request_get(const struct request *request, enum resource which);
void request_set(struct request *request, enum resource which, int64_t value);
/* How long an attempt that has run this long may take to end once it is asked to. */
double request_grace_s(double elapsed_s);
/* Raises each part of `most` to that of `other`. */
void request_widen(struct request *most, const struct request *other);
bool request_equal(const struct request *a, const struct request *b);
