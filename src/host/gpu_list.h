/* gpu_list: the devices that one vendor's driver shows, and which of them snug may use. */
#pragma once

#include "model/gpu.h"

/* Strings are owned. */
struct gpu_device {
    char *id; /* a UUID, or the number of an AMD device without one of its own */
    char *name;
    int64_t total_bytes; /* 0: not known, as on a device that shares the host's memory */
    int number;          /* of its card, as the vendor's variable counts */
    bool lost;           /* it keeps its number, and cannot be used */
    bool prohibited;     /* the same, but by its compute mode, so CUDA still counts it */
    bool exclusive;      /* in exclusive-process mode */
    /* Its free memory is its size less what its processes hold. What the driver says is of a whole
     * AMD card, not this partition; or includes the page cache, where the GPU is a NUMA node. */
    bool sum_users;
    char *parent_id;    /* a slice's card; NULL for a whole one */
    int instance, part; /* a slice's GPU instance and compute instance; -1: not known */

    void *handle;   /* NVML's */
    char *dir;      /* in sysfs */
    int64_t kfd_id; /* 0: not known */
};

/* Zeroed: none. */
struct gpu_list {
    struct gpu_device *items;
    size_t count;
    const struct gpu_driver *driver; /* NULL where none answered */
    void *state;                     /* the driver's */
    bool by_number; /* CUDA, in the order of the PCI bus, numbers the devices as we do */
    char *problem;  /* why one that is installed did not answer, or NULL */
};

struct gpu_user {
    int pid;       /* as the host numbers it, which a pid namespace does not */
    int64_t bytes; /* negative: not known */
};

struct gpu_reading {
    bool lost;
    int64_t free_bytes; /* negative: not known */
    bool has_users;     /* the list that follows could be had */
    struct gpu_user *users;
    size_t user_count;
};

struct gpu_driver {
    const char *name;
    bool is_amd;
    double period_s; /* how often a reading is worth its cost */
    void (*read)(const struct gpu_list *gpus, struct gpu_reading *readings);
};

/* Keeps the devices that a value of CUDA_VISIBLE_DEVICES, or of one of its kin, names, in that
 * order. NULL keeps all. */
void gpu_list_keep_visible(struct gpu_list *gpus, const char *list);
/* For AMD: `hip` counts within what `rocr` leaves. Either may be NULL. */
void gpu_list_keep_visible_amd(struct gpu_list *gpus, const char *rocr, const char *hip);

struct gpu_device *gpu_list_add(struct gpu_list *gpus, int number, const char *id,
                                const char *name);
/* Drops those that cannot be used or repeat another's memory, and any past MAX_GPUS. */
void gpu_list_keep_usable(struct gpu_list *gpus);
/* As they are before anything is given out or read. */
void gpu_list_describe(const struct gpu_list *gpus, struct gpu_states *states);
void gpu_list_free(struct gpu_list *gpus);
