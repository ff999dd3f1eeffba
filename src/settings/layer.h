/* layer: what one source says: the flags, `defaults:`, a campaign, its `on_gpu` or `on_cpu`.
 * A spec is layers applied in order, so a value counts as set whatever it equals. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

struct option_row;

struct layer {
    struct layer_entry {
        const struct option_row *option;
        struct setting value; /* text NULL: a list that is given, and empty */
    } * items;
    size_t count;
};

/* Copies its arguments. `name` is that of a NAME=VALUE option, else NULL. */
void layer_add(struct layer *layer, const struct option_row *option, const char *name,
               const char *text, const char *where);
/* Adds text as a flag takes it, splitting NAME=VALUE if the option has that shape. */
bool layer_add_text(struct layer *layer, const struct option_row *option, const char *text,
                    const char *where, struct error *err);
/* The last entry for the option with this YAML key, or NULL. */
const struct layer_entry *layer_find(const struct layer *layer, const char *key);
/* Overrides the spec one setting at a time: a list as a whole, NAME=VALUE options by name. */
bool layer_apply(const struct layer *layer, struct spec *spec, struct error *err);
/* Checks one entry and stores it in `base`, the struct that its option's offset is into. */
bool entry_store(const struct layer_entry *entry, void *base, struct error *err);
void layer_free(struct layer *layer);
