/* gpu_alloc: gives out this host's GPUs to an agent's attempts. The GPUs are not looked for until
 * an attempt asks for one. */
#pragma once

#include "agent/agent.h"
#include "agent/devices.h"
#include "policy/share.h"

struct gpu_alloc;

struct gpu_alloc *gpu_alloc_open(const struct agent_setup *setup);
void gpu_alloc_close(struct gpu_alloc *alloc);

struct devices *gpu_alloc_devices(const struct gpu_alloc *alloc); /* NULL until they are needed */

/* When the attempt can have its GPUs. One that needs none can at once, and so can any where there
 * are none to give: it then runs as if on a GPU of its tier. With `blocked`, which may be NULL, it
 * may only use what does not delay that one. */
enum share_availability gpu_alloc_outlook(struct gpu_alloc *alloc,
                                          const struct attempt_spec *attempt,
                                          const struct attempt_spec *blocked);
/* The GPUs of an attempt whose outlook is SHARE_NOW. The caller frees them. */
struct gpu_assignment gpu_alloc_assign(struct gpu_alloc *alloc, const struct attempt_spec *attempt,
                                       const struct attempt_spec *blocked);
/* Says why an attempt's outlook is SHARE_NEVER. Fails the session if no other attempt could run
 * here either. */
void gpu_alloc_refuse(struct gpu_alloc *alloc, const struct attempt_spec *attempt);
/* Tells the user of faulty GPUs, and of an attempt (or NULL) that waits for other programs. */
void gpu_alloc_report(struct gpu_alloc *alloc, const struct attempt_spec *waiting);
const char *gpu_alloc_wait_reason(const struct gpu_alloc *alloc); /* for progress, or NULL */
