#include <math.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/show.h"
#include "scheduler/kubernetes/kubernetes.h"
#include "scheduler/parse.h"

#define INSTANCE_TYPE "node.kubernetes.io/instance-type"

static const char *const gpu_resources[] = {NVIDIA_GPU, "amd.com/gpu"};
/* The labels that tell kinds of node apart. */
static const char *const kind_labels[] = {INSTANCE_TYPE, "nvidia.com/gpu.product"};
/* The labels that give each GPU's memory, in MiB. */
static const char *const vram_labels[] = {"nvidia.com/gpu.memory",
                                          "karpenter.k8s.aws/instance-gpu-memory"};

static int32_t read_count(const struct json *amounts, const char *name)
{
    return (int32_t)fmin(fmax(kubectl_quantity(TEXT_OF(amounts, name)), 0), INT32_MAX);
}

/* A taint keeps a node for somebody else, unless it is for GPUs or Kubernetes' own passing state.
 */
static bool read_taints(const struct json *node, struct tier *tier)
{
    const struct json *taints = FIELD_OF(node, "spec", "taints");
    for (size_t i = 0; i < json_count(taints); i++) {
        const char *key = TEXT_OF(json_at(taints, i), "key") ?: "";
        if (str_equal(TEXT_OF(json_at(taints, i), "effect"), "PreferNoSchedule") ||
            str_starts(key, "node.kubernetes.io/") || strstr(key, "ByClusterAutoscaler"))
            continue;
        if (!tier->gpus || !strcasestr(key, "gpu"))
            return false;
        if (!strvec_has(&tier->tolerations, key))
            strvec_push(&tier->tolerations, key);
    }
    return true;
}

static bool read_node(const struct json *node, struct tier *tier)
{
    const struct json *labels = FIELD_OF(node, "metadata", "labels"),
                      *offered = FIELD_OF(node, "status", "allocatable");
    tier->price = NAN;
    tier->max_nodes = 1;
    tier->cpus = read_count(offered, "cpu");
    tier->mem_bytes = (int64_t)kubectl_quantity(TEXT_OF(offered, "memory")) / MIB * MIB;
    for (size_t i = 0; i < ARRAY_LEN(gpu_resources) && !tier->gpus; i++) {
        tier->gpus = read_count(offered, gpu_resources[i]);
        tier->gpu_type = str_dup(tier->gpus && i ? gpu_resources[i] : NULL);
    }
    for (size_t i = 0; i < ARRAY_LEN(vram_labels) && tier->gpus && !tier->vram_bytes; i++)
        tier->vram_bytes = read_count(labels, vram_labels[i]) * MIB;
    for (size_t i = 0; i < ARRAY_LEN(kind_labels); i++)
        if (TEXT_OF(labels, kind_labels[i]))
            pairs_set(&tier->selector, kind_labels[i], TEXT_OF(labels, kind_labels[i]));
    return tier->cpus > 0 && tier->mem_bytes > 0 &&
           !json_is_true(FIELD_OF(node, "spec", "unschedulable")) &&
           str_equal(TEXT_OF(labels, "kubernetes.io/os"), "linux") &&
           str_equal(TEXT_OF(labels, "kubernetes.io/arch"), kubernetes_architecture()) &&
           read_taints(node, tier);
}

/* Nodes that differ only by a few percent of memory share a tier, which has the least. */
static bool join_tier(struct site *site, const struct tier *node)
{
    for (struct tier *tier = site->tiers; tier < site->tiers + site->tier_count; tier++) {
        if (tier->cpus != node->cpus || tier->gpus != node->gpus ||
            tier->vram_bytes != node->vram_bytes ||
            !pairs_equal(&tier->selector, &node->selector) ||
            llabs(tier->mem_bytes - node->mem_bytes) > node->mem_bytes / 32)
            continue;
        tier->mem_bytes = MIN(tier->mem_bytes, node->mem_bytes);
        return true;
    }
    return false;
}

static int by_size(const void *left, const void *right)
{
    const struct tier *a = left, *b = right;
    int64_t order = a->gpus != b->gpus ? a->gpus - b->gpus : a->mem_bytes - b->mem_bytes;
    order = order ?: a->cpus - b->cpus;
    return COMPARE(order, 0);
}

static const char *type_of(const struct tier *tier)
{
    return pairs_get(&tier->selector, INSTANCE_TYPE) ?: "nodes";
}

static char *make_name(const struct site *site, size_t which)
{
    const char *type = type_of(&site->tiers[which]);
    size_t alike = 0, position = 0;
    for (size_t i = 0; i < site->tier_count; i++) {
        bool same = str_equal(type_of(&site->tiers[i]), type);
        alike += same;
        position += same && i <= which;
    }
    return alike == 1 ? str_dup(type) : str_printf("%s-%zu", type, position);
}

void kubernetes_read_nodes(const struct json *items, struct site *site)
{
    for (size_t i = 0; i < json_count(items); i++) {
        struct tier node = {0};
        if (read_node(json_at(items, i), &node) && !join_tier(site, &node) &&
            site->tier_count < SITE_MAX_TIERS)
            *ARRAY_PUSH(site->tiers, site->tier_count) = node;
        else
            tier_free(&node);
    }
    if (site->tier_count)
        qsort(site->tiers, site->tier_count, sizeof *site->tiers, by_size);
    for (size_t i = 0; i < site->tier_count; i++)
        site->tiers[i].name = make_name(site, i);
}

/* The least of the amounts that a LimitRange or a quota gives for one resource. */
static double read_most(const struct json *amounts, const char *resource)
{
    static const char *const prefixes[] = {"", "requests.", "limits."};
    double most = INFINITY;
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
        AUTO(str_free) char *key = str_printf("%s%s", prefixes[i], resource);
        double amount = kubectl_quantity(TEXT_OF(amounts, key));
        most = amount >= 0 ? fmin(most, amount) : most;
    }
    return most;
}

/* Returns whether any tier is smaller for it. None falls to 0, which would mean "not known". */
static bool cut_tiers(struct site *site, const struct json *amounts)
{
    bool cut = false;
    for (struct tier *tier = site->tiers; tier < site->tiers + site->tier_count; tier++) {
        struct tier before = *tier;
        tier->cpus = (int32_t)fmax(fmin(tier->cpus, read_most(amounts, "cpu")), 1);
        tier->gpus = (int32_t)fmin(tier->gpus, read_most(amounts, tier->gpu_type ?: NVIDIA_GPU));
        tier->vram_bytes = tier->gpus ? tier->vram_bytes : 0;
        int64_t bytes = (int64_t)fmin((double)tier->mem_bytes, read_most(amounts, "memory"));
        tier->mem_bytes = MAX(bytes / MIB, 1) * MIB;
        cut |= tier->cpus < before.cpus || tier->gpus < before.gpus ||
               tier->mem_bytes < before.mem_bytes;
    }
    return cut;
}

static void raise_least(struct site *site, const struct json *amounts)
{
    int64_t bytes = (int64_t)kubectl_quantity(TEXT_OF(amounts, "memory"));
    int32_t cpus = (int32_t)fmin(ceil(kubectl_quantity(TEXT_OF(amounts, "cpu"))), INT32_MAX);
    for (struct tier *tier = site->tiers; tier < site->tiers + site->tier_count; tier++) {
        tier->least.mem_bytes = MAX(tier->least.mem_bytes, bytes);
        tier->least.cpus = MAX(tier->least.cpus, cpus > 1 ? cpus : 0);
    }
}

static bool apply_range(struct site *site, const struct json *rules)
{
    bool cut = false;
    for (size_t i = 0; i < json_count(rules); i++) {
        const struct json *rule = json_at(rules, i);
        if (str_equal(TEXT_OF(rule, "type"), "PersistentVolumeClaim"))
            continue;
        cut |= cut_tiers(site, json_get(rule, "max"));
        raise_least(site, json_get(rule, "min"));
    }
    return cut;
}

/* A quota with a scope may not concern our pods. If it does, the Job's events will say so. */
void kubernetes_apply_limits(const struct json *items, struct site *site,
                             struct site_limits *limits)
{
    for (size_t i = 0; i < json_count(items); i++) {
        const struct json *item = json_at(items, i), *spec = json_get(item, "spec");
        if (json_get(spec, "scopes") || json_get(spec, "scopeSelector"))
            continue;
        bool cut = json_get(spec, "hard") ? cut_tiers(site, json_get(spec, "hard"))
                                          : apply_range(site, json_get(spec, "limits"));
        if (cut && !limits->source)
            limits->source = str_printf("%s '%s'", TEXT_OF(item, "kind") ?: "the limit",
                                        TEXT_OF(item, "metadata", "name") ?: "");
    }
}
