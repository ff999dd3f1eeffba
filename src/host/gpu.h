/* gpu: the devices that snug may hand out, and what is on them.
 *
 * NVIDIA's are found through NVML, else nvidia-smi; where there are none, AMD's through sysfs.
 * A card that is split by MIG is listed as its slices. Only what CUDA_VISIBLE_DEVICES and its kin
 * leave is listed, in their order. */
#pragma once

#include "base/str.h"
#include "model/card.h"

/* Strings are owned. */
struct gpu {
    char *id; /* what a task is handed: a UUID, or the number of an AMD card without one */
    char *name;
    int64_t total_bytes; /* 0: not known, as on a device that shares the host's memory */
    int number;          /* of its card, as the vendor's variable counts */
    bool lost;           /* it keeps its number, and cannot be used */
    char *card_id;       /* a slice's card; NULL for a whole one */
    int instance, part;  /* a slice's GPU instance and compute instance; -1: not known */

    void *handle;   /* NVML's */
    char *dir;      /* in sysfs */
    int64_t kfd_id; /* 0: not known */
};

/* Zeroed: none. */
struct gpus {
    struct gpu *items;
    size_t count;
    const struct gpu_driver *driver; /* NULL where none answered */
    void *state;                     /* the driver's */
    char *problem;                   /* why one that is installed did not answer, or NULL */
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
    void (*read)(const struct gpus *gpus, struct gpu_reading *readings);
};

/* The first call in a process can take seconds, while NVIDIA's driver wakes. Lists at most
 * CARDS_MOST. */
void gpus_find(struct gpus *gpus);
/* As they are before anything is given out or read. */
void gpus_as_cards(const struct gpus *gpus, struct cards *cards);
/* One reading for each device. May wait for the driver; any thread may call it. */
struct gpu_reading *gpus_read(const struct gpus *gpus);
void gpus_free_readings(const struct gpus *gpus, struct gpu_reading *readings); /* accepts NULL */
void gpus_free(struct gpus *gpus);

/* Whether AMD's compute driver is loaded. One system call. */
bool gpus_may_be_amd(void);
/* Whether this process is outside any pid namespace, and so shares the drivers' pids. */
bool gpus_share_our_pids(void);
