#include "model/site.h"

bool site_has_gpu(const struct site *site)
{
    for (size_t i = 0; i < site->tier_count; i++)
        if (site->tiers[i].gpus > 0)
            return true;
    return false;
}

void site_free(struct site *site)
{
    for (size_t i = 0; i < site->tier_count; i++) {
        struct tier *tier = &site->tiers[i];
        free(tier->name);
        free(tier->partition);
        free(tier->constraint);
        free(tier->gpu_type);
        free(tier->nodes);
        pairs_free(&tier->select);
    }
    free(site->tiers);
    free(site->source);
    *site = (struct site){0};
}
