/* Reads what PBS says of its nodes, queues and limits. */
#include "scheduler/inventory.h"
#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"

static const char *get(const struct pbs_record *record, const char *key)
{
    return pairs_get(&record->values, key);
}

static bool find_queue(const struct pbs_answers *answers, const char *name,
                       struct pbs_record *queue)
{
    for (const char *text = answers->queues; name && pbs_read_record(&text, queue);)
        if (str_equal(queue->name, name))
            return true;
    return false;
}

/* [o:PBS_ALL=100],[u:PBS_GENERIC=3],[u:alice=9] */
static int64_t user_limit(const char *list, const char *user)
{
    AUTO(str_free) char *own = str_printf("[u:%s=", user);
    const char *const entries[] = {own, "[u:PBS_GENERIC=", "[o:PBS_ALL="};
    for (size_t i = 0; list && i < ARRAY_LEN(entries); i++)
        if (strstr(list, entries[i]))
            return parse_number(strstr(list, entries[i]) + strlen(entries[i]));
    return -1;
}

static void lower(int64_t *limit, int64_t other)
{
    if (other > 0 && (*limit <= 0 || other < *limit))
        *limit = MIN(other, INT64_C(1) << 60);
}

void pbs_read_limits(const struct pbs_answers *answers, struct site_limits *limits)
{
    AUTO(pbs_record_free) struct pbs_record server = {0};
    AUTO(pbs_record_free) struct pbs_record queue = {0};
    const char *text = answers->server;
    pbs_read_record(&text, &server);
    find_queue(answers, answers->queue ? answers->queue : get(&server, "default_queue"), &queue);
    int64_t array = 0, queued = 0;
    const struct pbs_record *levels[] = {&server, &queue};
    for (size_t i = 0; i < ARRAY_LEN(levels); i++) {
        lower(&array, parse_number(get(levels[i], "max_array_size")));
        lower(&queued, user_limit(get(levels[i], "max_queued"), answers->user));
    }
    limits->array_size = (uint32_t)MIN(array, INT32_MAX);
    limits->queued_jobs = (uint32_t)MIN(queued, INT32_MAX);
}

/* A queue's own maximum replaces the server's. */
static const char *maximum(const struct pbs_record *server, const struct pbs_record *queue,
                           const char *resource)
{
    AUTO(str_free) char *key = str_printf("resources_max.%s", resource);
    return get(queue, key) ? get(queue, key) : get(server, key);
}

static const char *available(const struct pbs_record *node, const char *resource)
{
    AUTO(str_free) char *key = str_printf("resources_available.%s", resource);
    return get(node, key);
}

/* Sites name these resources themselves; these are the usual names. */
static void read_gpu(const struct pbs_record *node, struct tier *tier)
{
    static const char *const models[] = {"gpu_model", "gpu_type", "gpu_name", "gputype"};
    for (size_t i = 0; i < ARRAY_LEN(models) && !tier->gpu_type; i++) {
        const char *model = available(node, models[i]);
        if (model && !strpbrk(model, ",: ")) {
            tier->gpu_type = str_dup(model);
            pairs_set(&tier->select, models[i], model);
        }
    }
    tier->vram_bytes = parse_size_bytes(available(node, "gpu_mem"), 1);
    if (tier->vram_bytes > 0)
        pairs_set(&tier->select, "gpu_mem", available(node, "gpu_mem"));
    else
        tier->vram_bytes = parse_vram_bytes(tier->gpu_type);
}

static void add_node(struct inventory *found, const struct pbs_record *server,
                     const struct pbs_record *queue, const struct pbs_record *node)
{
    int64_t cpus = parse_number(available(node, "ncpus"));
    int64_t gpus = MAX(parse_number(available(node, "ngpus")), 0);
    struct tier tier = {
        .name = node->name,
        .partition = queue->name,
        .mem_bytes = parse_size_bytes(available(node, "mem"), 1),
        .max_time_s = MAX(parse_duration_s(maximum(server, queue, "walltime")), 0),
    };
    if (cpus <= 0 || tier.mem_bytes <= 0)
        return;
    lower(&cpus, parse_number(maximum(server, queue, "ncpus")));
    lower(&tier.mem_bytes, parse_size_bytes(maximum(server, queue, "mem"), 1));
    int64_t most_gpus = parse_number(maximum(server, queue, "ngpus"));
    tier.cpus = (int32_t)MIN(cpus, INT32_MAX);
    tier.gpus = (int32_t)MIN(most_gpus >= 0 ? MIN(gpus, most_gpus) : gpus, INT32_MAX);
    if (tier.gpus > 0)
        read_gpu(node, &tier);
    inventory_add(found, &tier);
    free(tier.gpu_type);
    pairs_free(&tier.select);
}

/* A node may be tied to one queue, which then uses only such nodes. A routing queue may lead to
 * any node. */
static void add_queue(struct inventory *found, const struct pbs_answers *answers,
                      const struct pbs_record *server, const struct pbs_record *queue)
{
    AUTO(pbs_record_free) struct pbs_record node = {0};
    bool routes = str_equal(get(queue, "queue_type"), "Route");
    const char *tie = str_equal(get(queue, "hasnodes"), "True") ? queue->name : NULL;
    for (const char *text = answers->nodes; pbs_read_record(&text, &node);)
        if (routes || str_equal(get(&node, "queue"), tie))
            add_node(found, server, queue, &node);
}

static bool open_to_user(const struct pbs_record *queue, const char *user)
{
    return str_equal(get(queue, "enabled"), "True") && str_equal(get(queue, "started"), "True") &&
           str_equal(get(queue, "queue_type"), "Execution") &&
           !str_equal(get(queue, "from_route_only"), "True") &&
           (!str_equal(get(queue, "acl_user_enable"), "True") ||
            list_has(get(queue, "acl_users"), user));
}

void pbs_read_site(const struct pbs_answers *answers, struct site *site)
{
    struct inventory found = {0};
    AUTO(pbs_record_free) struct pbs_record server = {0};
    AUTO(pbs_record_free) struct pbs_record queue = {0};
    const char *text = answers->server;
    pbs_read_record(&text, &server);
    const char *first = answers->queue ? answers->queue : get(&server, "default_queue");
    AUTO(str_free) char *name = first ? str_ndup(first, strcspn(first, "@")) : NULL;
    if (find_queue(answers, name, &queue))
        add_queue(&found, answers, &server, &queue);
    for (text = answers->queues; !answers->queue && pbs_read_record(&text, &queue);)
        if (!str_equal(queue.name, name) && open_to_user(&queue, answers->user))
            add_queue(&found, answers, &server, &queue);
    inventory_finish(&found, site);
}
