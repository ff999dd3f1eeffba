#include "model/request.h"

const char *resource_name(enum resource which)
{
    static const char *const names[RESOURCE_COUNT] = {"mem",  "time",  "cpus", "gpus",
                                                      "vram", "ranks", "nodes"};
    return names[which];
}

int64_t request_get(const struct request *request, enum resource which)
{
    switch (which) {
    case RESOURCE_MEM:
        return request->mem_bytes;
    case RESOURCE_TIME:
        return request->time_s;
    case RESOURCE_CPUS:
        return request->cpus;
    case RESOURCE_GPUS:
        return request->gpus;
    case RESOURCE_VRAM:
        return request->vram_bytes;
    case RESOURCE_RANKS:
        return request->ranks;
    default:
        return request->nodes;
    }
}

void request_set(struct request *request, enum resource which, int64_t value)
{
    switch (which) {
    case RESOURCE_MEM:
        request->mem_bytes = value;
        break;
    case RESOURCE_TIME:
        request->time_s = value;
        break;
    case RESOURCE_CPUS:
        request->cpus = (int32_t)value;
        break;
    case RESOURCE_GPUS:
        request->gpus = (int32_t)value;
        break;
    case RESOURCE_VRAM:
        request->vram_bytes = value;
        break;
    case RESOURCE_RANKS:
        request->ranks = (int32_t)value;
        break;
    case RESOURCE_NODES:
        request->nodes = (int32_t)value;
        break;
    }
}

bool request_equal(const struct request *a, const struct request *b)
{
    return a->mem_bytes == b->mem_bytes && a->time_s == b->time_s && a->cpus == b->cpus &&
           a->gpus == b->gpus && a->vram_bytes == b->vram_bytes && a->ranks == b->ranks &&
           a->nodes == b->nodes;
}

int32_t request_nodes(const struct request *request)
{
    return request->nodes > 1 ? request->nodes : 1;
}

int32_t request_node_ranks(const struct request *request)
{
    return request->ranks > 1 ? (request->ranks - 1) / request_nodes(request) + 1 : 1;
}

int64_t request_node_cpus(const struct request *request)
{
    return (int64_t)request->cpus * request_node_ranks(request);
}

int64_t request_total_cpus(const struct request *request)
{
    return (int64_t)request->cpus * (request->ranks ? request->ranks : request_nodes(request));
}

double request_grace_s(double elapsed_s)
{
    double tenth_s = elapsed_s / 10;
    return tenth_s < MIN_GRACE_S ? MIN_GRACE_S : tenth_s > MAX_GRACE_S ? MAX_GRACE_S : tenth_s;
}

void request_widen(struct request *most, const struct request *other)
{
    for (int part = 0; part < RESOURCE_COUNT; part++)
        if (request_get(other, part) > request_get(most, part))
            request_set(most, part, request_get(other, part));
}
