/* campaign_file: snug.yaml, as layers. */
#pragma once

#include "settings/document.h"
#include "settings/layer.h"

/* `defaults:`, or one campaign. */
struct section {
    char *key, *where; /* a campaign's key in the file, and its place */
    struct layer keys, on_gpu, on_cpu;
};

struct campaign_file {
    struct section defaults;
    struct section *campaigns; /* in the order written; at least one */
    size_t count;
};

/* Checks every key and value. Fills a zeroed struct, which the caller frees in either case. */
bool campaign_file_read(const struct document *document, struct campaign_file *file,
                        struct error *err);
void campaign_file_free(struct campaign_file *file);
