/* site_file: a site's tiers as YAML. */
#pragma once

#include "model/site.h"
#include "settings/document.h"

enum tier_type {
    TIER_TEXT,
    TIER_COUNT,
    TIER_SIZE,
    TIER_TIME,
    TIER_PRICE,
    TIER_SWITCH,
    TIER_SELECT,
    TIER_LABELS,
    TIER_KEYS,
};

/* The keys of a tier, for the reader, the writer, the manual and the schema. */
struct tier_key {
    const char *key;
    enum tier_type type;
    size_t offset;
    bool required;
    const char *help;
};

extern const struct tier_key tier_keys[]; /* ends with a NULL key */

/* The file that applies: `given` (--site, or NULL), else $SNUG_SITE, else snug/site.yaml in the
 * user's config directory if it is there, else NULL. The caller frees it. */
char *site_file_find(const char *given);
/* Fills a zeroed site, which the caller frees in either case. Its source is the path. */
bool site_file_read(const char *path, struct site *site, struct error *err);
bool site_file_parse(const struct document *document, struct site *site, struct error *err);
/* Appends YAML that reads back as the same site. `confirm_vram` is NULL, or has a flag per tier
 * whose GPU memory is a guess; that line, and one where it is not known, asks for a check. */
void site_file_write(struct strbuf *out, const struct site *site, const bool *confirm_vram);
