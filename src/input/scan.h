/* scan: one pass over a file, packed or not, that takes several measures in constant memory. */
#pragma once

#include "input/piece_reader.h"
#include "model/facts.h"

struct scan_pattern;

/* NULL, with err set, if it does not compile. Threads may share the result. */
struct scan_pattern *scan_pattern_new(const char *regex, struct error *err);
void scan_pattern_free(struct scan_pattern *pattern); /* accepts NULL */

struct scan_item {
    enum measure_kind kind;
    const struct scan_pattern *pattern; /* of MEASURE_COUNT */
    int64_t value;
    char *problem; /* why this one measure has no value, or NULL; the caller frees it */
};

/* Sets the value or the problem of every item. */
void scan_file(const char *path, struct scan_item *items, size_t count);
void scan_piece(struct piece_reader *reader, const char *input, const struct piece *piece,
                struct scan_item *items, size_t count);
