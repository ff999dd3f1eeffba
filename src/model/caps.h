/* caps: how far the user lets a campaign go. They are recorded, and hold until changed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum budget_kind { BUDGET_CORE_HOURS, BUDGET_GIB_HOURS, BUDGET_GPU_HOURS, BUDGET_COST };
enum { BUDGET_COUNT = BUDGET_COST + 1 };

/* An amount of each thing that a budget can limit. */
struct spending {
    double amount[BUDGET_COUNT];
};

/* In a spec, a field that the user did not mention. Merging with the record removes these. */
enum { CAP_UNSET = -1 };

/* In every field, 0 is "none": a resource with no cap does not grow, and the rest are unlimited. */
struct caps {
    int64_t mem_bytes, time_s, vram_bytes;
    int64_t attempts;
    int64_t jobs; /* a cluster's -j */
    struct spending budget;
};

struct caps caps_unset(void); /* every field CAP_UNSET */
/* What holds now: each field as given, else as recorded (NULL: no record), else none. */
struct caps caps_merge(const struct caps *given, const struct caps *recorded);
bool caps_have_budget(const struct caps *caps);
const char *budget_kind_name(enum budget_kind kind); /* as in the flag: "core-hours" */
