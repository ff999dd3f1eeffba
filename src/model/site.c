#include "model/site.h"

struct request site_fit(const struct tier *tier, const struct request *request)
{
    struct request job = *request;
    job.mem_bytes = MAX(job.mem_bytes, tier->least.mem_bytes);
    job.time_s = job.time_s ? MAX(job.time_s, tier->least.time_s) : 0;
    job.gpus = MAX(job.gpus, tier->least.gpus);
    int64_t cpus = MAX(job.cpus, tier->least.cpus), each_bytes = tier->mem_per_cpu_bytes;
    if (each_bytes)
        cpus = MAX(cpus, (job.mem_bytes + each_bytes - 1) / each_bytes);
    job.cpus = job.ranks ? job.cpus : (int32_t)MIN(cpus, INT32_MAX);
    return job;
}

struct request site_charge(const struct tier *tier, const struct request *request)
{
    struct request node = *request;
    node.cpus = (int32_t)MIN(request_node_cpus(request), INT32_MAX);
    node.ranks = 0;
    struct request job = site_fit(tier, &node);
    if (tier->cpu_step && job.cpus % tier->cpu_step && job.cpus < tier->cpus)
        job.cpus += tier->cpu_step - job.cpus % tier->cpu_step;
    if (tier->whole_node) {
        job.cpus = MAX(job.cpus, tier->cpus);
        job.gpus = MAX(job.gpus, tier->gpus);
        job.mem_bytes = tier->omit_mem ? job.mem_bytes : MAX(job.mem_bytes, tier->mem_bytes);
    }
    return job;
}

bool tier_rules_equal(const struct tier *a, const struct tier *b)
{
    return request_equal(&a->least, &b->least) && a->min_nodes == b->min_nodes &&
           a->cpu_step == b->cpu_step && a->mem_per_cpu_bytes == b->mem_per_cpu_bytes &&
           a->whole_node == b->whole_node && a->omit_mem == b->omit_mem;
}

const struct tier *site_find_tier(const struct site *site, const char *name)
{
    for (size_t i = 0; name && i < site->tier_count; i++)
        if (str_equal(site->tiers[i].name, name))
            return &site->tiers[i];
    return NULL;
}

bool site_has_gpu(const struct site *site)
{
    for (size_t i = 0; i < site->tier_count; i++)
        if (site->tiers[i].gpus > 0)
            return true;
    return false;
}

void tier_free(struct tier *tier)
{
    free(tier->name);
    free(tier->partition);
    free(tier->constraint);
    free(tier->gpu_type);
    free(tier->nodes);
    pairs_free(&tier->select);
    pairs_free(&tier->selector);
    strvec_free(&tier->tolerations);
}

void site_free(struct site *site)
{
    for (size_t i = 0; i < site->tier_count; i++)
        tier_free(&site->tiers[i]);
    free(site->tiers);
    free(site->source);
    *site = (struct site){0};
}
