/* size_slots: the inside of a sizer, shared by the files that implement policy/size.h.
 *
 * Everything that has a value is a slot: a part of the request, a built-in name, a let, a probe, a
 * column in use, a requirement, a floor. A formula's names are bound to slots, and a worksheet
 * works out each slot at most once for its task. */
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
bool slots_check(struct sizer *sizer, struct error *err);
/* A part's value, rounded as a request holds it, or a fault. */
struct value slot_round(const struct slot *slot, struct value value, struct arena *arena);
/* Marks the slots that one depends on, and it. `marks` has an entry for each slot. */
void slot_mark_sources(const struct sizer *sizer, int slot, bool through_request, bool *marks);

/* One task's values, as far as they have been asked for. */
struct worksheet {
    struct scope scope;
    const struct sizer *sizer;
    struct sizer_query query;
    struct slot_value {
        struct value value;
        bool known;
    } * entries;
    int64_t site_most[RESOURCE_COUNT]; /* what the site leaves for it; 0: no bound */
    bool pays_reserve[RESOURCE_COUNT]; /* that bound cuts what the user asked for */
    bool lowered[RESOURCE_COUNT];
    struct sizing *sizing;
    int unmet; /* the slot of a requirement that is false, or 0 */
};

/* sizer_evaluate, without the reason and the values. The sheet lasts as long as the sizing. */
bool worksheet_fill(struct worksheet *sheet, const struct sizer *sizer,
                    const struct sizer_query *query, struct sizing *sizing, struct error *err);
/* Fills in the sizing's values. */
void worksheet_list_values(struct worksheet *sheet);
/* One line on why the task is infeasible, or NULL. */
const char *worksheet_reason(struct worksheet *sheet);
/* "a = 1, b = 2 GiB", for the formula's own names that have been worked out. */
void worksheet_show_names(const struct worksheet *sheet, const struct formula *formula,
                          struct strbuf *out);
