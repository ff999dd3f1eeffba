#include "model/caps.h"

static int64_t merged(int64_t given, int64_t recorded)
{
    int64_t value = given == CAP_UNSET ? recorded : given;
    return value > 0 ? value : 0;
}

struct caps caps_unset(void)
{
    struct caps caps = {CAP_UNSET, CAP_UNSET, CAP_UNSET, CAP_UNSET, CAP_UNSET, {{0}}};
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        caps.budget.amount[kind] = CAP_UNSET;
    return caps;
}

struct caps caps_merge(const struct caps *given, const struct caps *recorded)
{
    static const struct caps none = {0};
    if (!recorded)
        recorded = &none;
    struct caps caps = {
        .mem_bytes = merged(given->mem_bytes, recorded->mem_bytes),
        .time_s = merged(given->time_s, recorded->time_s),
        .vram_bytes = merged(given->vram_bytes, recorded->vram_bytes),
        .attempts = merged(given->attempts, recorded->attempts),
        .jobs = merged(given->jobs, recorded->jobs),
    };
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double amount = given->budget.amount[kind];
        if (amount < 0)
            amount = recorded->budget.amount[kind];
        caps.budget.amount[kind] = amount > 0 ? amount : 0;
    }
    return caps;
}

bool caps_have_budget(const struct caps *caps)
{
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (caps->budget.amount[kind] > 0)
            return true;
    return false;
}

const char *budget_kind_name(enum budget_kind kind)
{
    static const char *const names[BUDGET_COUNT] = {
        [BUDGET_CORE_HOURS] = "core-hours",
        [BUDGET_GIB_HOURS] = "gib-hours",
        [BUDGET_GPU_HOURS] = "gpu-hours",
        [BUDGET_COST] = "cost",
    };
    return names[kind];
}
