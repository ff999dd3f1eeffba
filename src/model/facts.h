/* facts: what formulas may ask about the world, behind callbacks so that they stay pure. */
#pragma once

#include <strings.h>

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

/* Whether the file's size is that of its unpacked content. The name decides, so that the size of
 * a plain file needs no reading. */
static inline bool measure_unpacks(const char *path)
{
    static const char *const suffixes[] = {".gz", ".bgz", ".tgz", ".bz2",  ".tbz2",
                                           ".xz", ".txz", ".zst", ".zstd", ".tzst"};
    const char *suffix = strrchr(path, '.');
    for (size_t i = 0; suffix && i < ARRAY_LEN(suffixes); i++)
        if (strcasecmp(suffix, suffixes[i]) == 0)
            return true;
    return false;
}

struct measure {
    enum measure_kind kind;
    const char *pattern;       /* of MEASURE_COUNT */
    const struct piece *piece; /* the part of the file to measure; NULL for all of it */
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
