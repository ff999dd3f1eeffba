/* size_slots: a compiled sizer, for the files that implement policy/size.h. Only sizer_open
 * writes it; to the others it is a constant value.
 *
 * Everything that has a value is a slot: a part of the request, a built-in name, a let, a probe, a
 * column in use, a requirement, a floor. A formula's names are bound to slots. */
#pragma once

#include "formula/formula.h"
#include "policy/size.h"

/* The first slots are the parts of the request, by enum resource. Then come these. */
enum {
    SLOT_SPILL = RESOURCE_COUNT,
    SLOT_INPUT,
    SLOT_SIZE, /* the measures are in the order of enum measure_kind */
    SLOT_LINES,
    SLOT_RECORDS,
    SLOT_RESIDUES,
    SLOT_TIER_VRAM,
    SLOT_GPU_MEMORY,
    SLOT_SPILL_FRACTION,
    SLOT_FIRST_NAMED, /* sizer_names, in order */
};

enum slot_role { ROLE_BUILT_IN, ROLE_LET, ROLE_PROBE, ROLE_REQUIRE, ROLE_FLOOR, ROLE_COLUMN };

struct slot {
    const char *name;
    enum slot_role role;
    enum unit unit;          /* of a built-in */
    struct formula *formula; /* or NULL */
    struct value checked;    /* what is known of it for every task */
    unsigned uses;           /* 1 << each built-in slot that it depends on, itself included */
    int height;              /* 0: not checked yet; -1: being checked */
    int column;
    int floor;    /* the slot of its --shrink floor, or 0 */
    bool is_used; /* by a formula */
    bool is_placeholder;
    bool is_needed; /* a task cannot do without its value */
    bool is_auto;
};

enum { USES_DEVICE = 1 << SLOT_GPU_MEMORY | 1 << SLOT_SPILL_FRACTION };

struct sizer {
    struct sizer_setup setup;
    struct slot *slots;
    size_t slot_count;
    struct strvec names, feature_names;
    struct map index; /* of names */
    int *features;    /* a slot, or -1 - column */
    struct measure *measures;
    size_t measure_count;
};

/* Refuses cycles and wrong dimensions, and sets each slot's `checked`, `uses` and `height`. */
bool slots_check(struct slot *slots, size_t count, const struct sizer_setup *setup,
                 struct error *err);
/* A part's value, rounded as a request holds it, or a fault. */
struct value slot_round(const struct slot *slot, struct value value, struct arena *arena);
/* Marks the slots that one depends on, and it. `marks` has an entry for each slot. */
void slot_mark_sources(const struct sizer *sizer, int slot, bool through_request, bool *marks);
