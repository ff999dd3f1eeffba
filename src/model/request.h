/* request: what one attempt may use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum resource { RESOURCE_MEM, RESOURCE_TIME, RESOURCE_CPUS, RESOURCE_GPUS, RESOURCE_VRAM };
enum { RESOURCE_COUNT = RESOURCE_VRAM + 1 };

enum { MIN_GRACE_S = 2, MAX_GRACE_S = 10 };

struct request {
    int64_t mem_bytes;  /* 0: no limit */
    int64_t time_s;     /* 0: no limit */
    int64_t vram_bytes; /* on each GPU; 0: whole cards */
    int32_t cpus;       /* at least 1 */
    int32_t gpus;
};

const char *resource_name(enum resource which); /* as in the flags: "mem" */
int64_t request_get(const struct request *request, enum resource which);
void request_set(struct request *request, enum resource which, int64_t value);
/* How long an attempt that has run this long may take to end once it is asked to. */
double request_grace_s(double elapsed_s);
bool request_equal(const struct request *a, const struct request *b);
