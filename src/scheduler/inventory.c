#include "scheduler/inventory.h"

#include <math.h>

#include "base/show.h"
#include "scheduler/parse.h"

static bool belongs(const struct tier *tier, const struct tier *node)
{
    return str_equal(tier->partition, node->partition) && tier->cpus == node->cpus &&
           tier->gpus == node->gpus && tier->vram_bytes == node->vram_bytes &&
           str_equal(tier->gpu_type, node->gpu_type) && pairs_equal(&tier->select, &node->select) &&
           tier_rules_equal(tier, node) &&
           llabs(tier->mem_bytes - node->mem_bytes) <= node->mem_bytes / 32;
}

static void add_tier(struct site *site, const struct tier *node)
{
    struct tier *tier = ARRAY_PUSH(site->tiers, site->tier_count);
    *tier = *node;
    tier->name = NULL;
    tier->price = NAN;
    tier->partition = str_dup(node->partition);
    tier->gpu_type = str_dup(node->gpu_type);
    tier->select = (struct pairs){0};
    for (size_t i = 0; i < node->select.count; i++)
        pairs_set(&tier->select, node->select.items[i].name, node->select.items[i].value);
}

void inventory_add(struct inventory *inventory, const struct tier *node)
{
    struct site *site = &inventory->site;
    if (node->cpus <= 0 || node->mem_bytes <= 0)
        return;
    size_t i = 0;
    while (i < site->tier_count && !belongs(&site->tiers[i], node))
        i++;
    if (i == SITE_MAX_TIERS)
        return;
    if (i == site->tier_count)
        add_tier(site, node);
    site->tiers[i].mem_bytes = MIN(site->tiers[i].mem_bytes, node->mem_bytes);
    strvec_push(&inventory->nodes[i], node->name);
}

static char *make_name(const struct site *site, size_t which)
{
    const struct tier *tier = &site->tiers[which];
    const char *partition = tier->partition ? tier->partition : "nodes";
    size_t alike = 0, position = 0, typed = 0;
    for (size_t i = 0; i < site->tier_count; i++) {
        if (!str_equal(site->tiers[i].partition, tier->partition))
            continue;
        alike++;
        position += i <= which;
        typed += tier->gpu_type && str_equal(site->tiers[i].gpu_type, tier->gpu_type);
    }
    if (alike == 1)
        return str_dup(partition);
    return typed == 1 ? str_printf("%s-%s", partition, tier->gpu_type)
                      : str_printf("%s-%zu", partition, position);
}

void inventory_finish(struct inventory *inventory, struct site *site)
{
    for (size_t i = 0; i < inventory->site.tier_count; i++) {
        struct tier *tier = &inventory->site.tiers[i];
        tier->name = make_name(&inventory->site, i);
        tier->nodes = hostlist_fold(&inventory->nodes[i]);
        strvec_free(&inventory->nodes[i]);
    }
    site->tiers = STEAL(inventory->site.tiers);
    site->tier_count = inventory->site.tier_count;
}
