/* facts: what formulas may ask about the world, behind callbacks so that they stay pure. */
#pragma once

#include "base/error.h"
#include "model/task.h"

enum measure_kind {
    MEASURE_SIZE,
    MEASURE_LINES,
    MEASURE_RECORDS,
    MEASURE_RESIDUES,
    MEASURE_COUNT,
    MEASURE_DISK_SIZE, /* as it is stored, so it never needs reading */
};

static inline bool measure_is_bytes(enum measure_kind kind)
{
    return kind == MEASURE_SIZE || kind == MEASURE_DISK_SIZE;
}

/* Whether the file's size is that of its unpacked content. */
static inline bool measure_unpacks(const char *path)
{
    return str_ends(path, ".gz") || str_ends(path, ".bgz");
}

struct measure {
    enum measure_kind kind;
    const char *pattern; /* of MEASURE_COUNT */
};

/* Both may be called from several threads. False means that the value cannot be had. */
struct facts {
    bool (*measure)(void *context, const char *path, struct measure what, double *value,
                    struct error *err);
    /* What the probe printed, trimmed. The text lasts as long as the context. */
    bool (*probe)(void *context, const struct task *task, const char *name, const char **text,
                  struct error *err);
    void *context;
};
