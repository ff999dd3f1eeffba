/* cgroup: where this process stands in the control-group hierarchies, of either version. */
#pragma once

#include "base/str.h"

struct cgroup_chain {
    struct strvec dirs; /* our own cgroup, then each ancestor that is mounted; empty if none */
    bool v2;
};

/* For a controller such as "memory": its v1 hierarchy if it has one, else the unified one. */
struct cgroup_chain cgroup_find(const char *controller);
/* The same, from the text of /proc/self/cgroup and /proc/self/mountinfo. */
struct cgroup_chain cgroup_locate(const char *controller, const char *cgroups, const char *mounts);
void cgroup_chain_free(struct cgroup_chain *chain);

/* The number that a file begins with; -1 if it is absent, or says "max". */
int64_t cgroup_number(const char *dir, const char *name);
/* The memory limit set on this cgroup itself, or -1. */
int64_t cgroup_mem_limit_bytes(const char *dir, bool v2);
/* The cores that its CPU quota amounts to, rounded up, or -1. */
int64_t cgroup_cpu_quota(const char *dir, bool v2);

/* Kills all that is in a v2 cgroup, and removes it with the cgroups beneath it. */
void cgroup_destroy(const char *path);
