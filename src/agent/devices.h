/* devices: this host's GPUs during a run: who has which, and what is really on them.
 * They are read on another thread, since a driver can be slow to answer. */
#pragma once

#include <sys/queue.h>

#include "model/evidence.h"
#include "model/gpu.h"

struct devices;
struct pool_slot;

/* An attempt's hold on its GPUs. It lives in the caller's own struct. */
struct gpu_lease {
    LIST_ENTRY(gpu_lease) link;
    struct devices *devices; /* NULL before and after the lease */
    struct gpu_share share;
    struct pool_slot *const *slot;   /* where the caller keeps its processes' slot, or NULL */
    int64_t peak_bytes;              /* on any one card; negative while it has not been seen */
    int64_t total_bytes, free_bytes; /* of its fullest card, when it was fullest */
};

/* Finds the devices, which can take seconds. With `workers`, our processes outlast their tasks. */
struct devices *devices_open(bool workers);
void devices_close(struct devices *devices); /* accepts NULL */

/* As they are now; there may be none. */
const struct gpu_states *devices_states(const struct devices *devices);
const char *devices_id(const struct devices *devices, size_t position);
const char *devices_name(const struct devices *devices, size_t position);
/* Fills a zeroed assignment. With `confine`, frameworks are told to keep to the share. */
void devices_assign(const struct devices *devices, const struct gpu_share *share, bool confine,
                    struct gpu_assignment *assignment);

/* Takes in a reading and asks for the next. Returns the most milliseconds until the next call. */
int devices_watch(struct devices *devices);

void gpu_lease_begin(struct gpu_lease *lease, struct devices *devices,
                     const struct gpu_share *share, struct pool_slot *const *slot);
/* These three do nothing outside a lease. */
void gpu_lease_add_evidence(const struct gpu_lease *lease, struct evidence *evidence);
/* Its program found a card faulty. Unless the driver shows which, all its cards count as such. */
void gpu_lease_blame(const struct gpu_lease *lease);
void gpu_lease_end(struct gpu_lease *lease);
