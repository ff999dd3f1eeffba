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

/* Where this user's value begins in [o:PBS_ALL=100],[u:PBS_GENERIC=3],[u:alice=9]; or NULL. */
static const char *user_limit(const char *list, const char *user)
{
    AUTO(str_free) char *own = str_printf("[u:%s=", user);
    const char *const entries[] = {own, "[u:PBS_GENERIC=", "[o:PBS_ALL="};
    for (size_t i = 0; list && i < ARRAY_LEN(entries); i++)
        if (strstr(list, entries[i]))
            return strstr(list, entries[i]) + strlen(entries[i]);
    return NULL;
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
        lower(&queued, parse_number(user_limit(get(levels[i], "max_queued"), answers->user)));
    }
    limits->array_size = (uint32_t)MIN(array, INT32_MAX);
    limits->queued_jobs = (uint32_t)MIN(queued, INT32_MAX);
}

/* A queue, with what else decides which jobs it takes. */
struct queue_rules {
    const struct pbs_answers *answers;
    const struct pbs_record *server, *queue;
};

/* KIND.RESOURCE, such as resources_max.mem. A queue's own replaces the server's. */
static const char *setting(const struct queue_rules *rules, const char *kind, const char *resource)
{
    AUTO(str_free) char *key = str_printf("%s.%s", kind, resource);
    return get(rules->queue, key) ? get(rules->queue, key) : get(rules->server, key);
}

static int64_t amount_of(const char *resource, const char *text)
{
    return str_equal(resource, "mem")        ? parse_size_bytes(text, 1)
           : str_equal(resource, "walltime") ? parse_duration_s(text)
                                             : parse_number(text);
}

/* The most for one job, or -1. A job that alone exceeds the user's total is refused, or waits for
 * ever, too. */
static int64_t most(const struct queue_rules *rules, const char *resource)
{
    int64_t limit = amount_of(resource, setting(rules, "resources_max", resource));
    static const char *const totals[] = {"max_queued_res", "max_run_res"};
    for (size_t i = 0; i < ARRAY_LEN(totals) && limit != 0; i++)
        lower(&limit, amount_of(resource, user_limit(setting(rules, totals[i], resource),
                                                     rules->answers->user)));
    return limit;
}

static int64_t least(const struct queue_rules *rules, const char *resource, int64_t bound)
{
    return MIN(MAX(amount_of(resource, setting(rules, "resources_min", resource)), 0), bound);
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

static bool is_exclusive(const char *place)
{
    return place && strstr(place, "excl") && !strstr(place, "ignore");
}

/* Spreads the smallest job, which PBS counts over all chunks, over as many nodes as it needs. */
static void set_least(const struct queue_rules *rules, struct tier *tier)
{
    int64_t cpus = least(rules, "ncpus", INT32_MAX);
    int64_t nodes = MAX(least(rules, "nodect", INT32_MAX), (cpus + tier->cpus - 1) / tier->cpus);
    if (nodes < 1)
        nodes = 1;
    tier->min_nodes = nodes > 1 ? (int32_t)nodes : 0;
    tier->least = (struct request){
        .cpus = (int32_t)((cpus + nodes - 1) / nodes),
        .gpus = (int32_t)((least(rules, "ngpus", INT32_MAX) + nodes - 1) / nodes),
        .mem_bytes = (least(rules, "mem", INT64_MAX / 2) + nodes - 1) / nodes,
        .time_s = least(rules, "walltime", INT32_MAX),
    };
}

static void add_node(struct inventory *found, const struct queue_rules *rules, bool is_chosen,
                     const struct pbs_record *node)
{
    int64_t cpus = parse_number(available(node, "ncpus"));
    int64_t gpus = MAX(parse_number(available(node, "ngpus")), 0), max_gpus = most(rules, "ngpus");
    struct tier tier = {
        .name = node->name,
        .partition = rules->queue->name,
        .mem_bytes = parse_size_bytes(available(node, "mem"), 1),
        .max_time_s = MAX(most(rules, "walltime"), 0),
        .gpus = (int32_t)MIN(max_gpus >= 0 ? MIN(gpus, max_gpus) : gpus, INT32_MAX),
        .whole_node = is_exclusive(get(node, "sharing")) ||
                      is_exclusive(setting(rules, "resources_default", "place")),
    };
    if (cpus <= 0 || tier.mem_bytes <= 0)
        return;
    lower(&cpus, most(rules, "ncpus"));
    lower(&tier.mem_bytes, most(rules, "mem"));
    tier.cpus = (int32_t)MIN(cpus, INT32_MAX);
    set_least(rules, &tier);
    /* Nobody expects a job of several nodes without asking. */
    if (tier.gpus < tier.least.gpus || tier.mem_bytes < tier.least.mem_bytes ||
        (tier.min_nodes && !is_chosen))
        return;
    if (tier.gpus > 0)
        read_gpu(node, &tier);
    inventory_add(found, &tier);
    free(tier.gpu_type);
    pairs_free(&tier.select);
}

/* Sites tie a queue to nodes by a resource of their own, which the queue adds to each chunk:
 * default_chunk.Qlist = long. An amount there ties nothing, nor does a resource that no node has.
 */
static bool has_queues_resources(const struct queue_rules *rules, const struct pbs_record *node)
{
    static const char prefix[] = "default_chunk.";
    for (size_t i = 0; i < rules->queue->values.count; i++) {
        const struct pair *pair = &rules->queue->values.items[i];
        if (!str_starts(pair->name, prefix) || parse_number(pair->value) >= 0)
            continue;
        const char *name = pair->name + strlen(prefix), *has = available(node, name);
        AUTO(str_free) char *line = str_printf("resources_available.%s = ", name);
        if (strstr(rules->answers->nodes, line) &&
            !str_list_has(has ? has : "False", ',', pair->value))
            return false;
    }
    return true;
}

/* A node may also be tied to one queue, which then uses only such nodes. A routing queue may lead
 * to any node. */
static void add_queue(struct inventory *found, const struct queue_rules *rules, bool is_chosen)
{
    AUTO(pbs_record_free) struct pbs_record node = {0};
    const struct pbs_record *queue = rules->queue;
    bool routes = str_equal(get(queue, "queue_type"), "Route");
    const char *tie = str_equal(get(queue, "hasnodes"), "True") ? queue->name : NULL;
    for (const char *text = rules->answers->nodes; pbs_read_record(&text, &node);)
        if (routes || (str_equal(get(&node, "queue"), tie) && has_queues_resources(rules, &node)))
            add_node(found, rules, is_chosen, &node);
}

/* Whether an access list such as +alice@host,-bob,+ lets this name in. The first match decides. */
static bool acl_allows(const char *list, const char *name)
{
    AUTO(strvec_free) struct strvec entries = {0};
    strvec_split(&entries, list ? list : "", ',');
    for (size_t i = 0; i < entries.count; i++) {
        char *entry = entries.items[i], *who = entry + (*entry == '+' || *entry == '-');
        who[strcspn(who, "@")] = '\0';
        if (str_equal(who, name))
            return *entry != '-';
    }
    return str_list_has(list, ',', "+");
}

static bool open_to_user(const struct pbs_record *queue, const struct pbs_answers *answers)
{
    bool in_group = !str_equal(get(queue, "acl_group_enable"), "True");
    for (size_t i = 0; i < answers->groups.count; i++)
        in_group |= acl_allows(get(queue, "acl_groups"), answers->groups.items[i]);
    return in_group && str_equal(get(queue, "enabled"), "True") &&
           str_equal(get(queue, "started"), "True") &&
           str_equal(get(queue, "queue_type"), "Execution") &&
           !str_equal(get(queue, "from_route_only"), "True") &&
           (!str_equal(get(queue, "acl_user_enable"), "True") ||
            acl_allows(get(queue, "acl_users"), answers->user));
}

void pbs_read_site(const struct pbs_answers *answers, struct site *site)
{
    struct inventory found = {0};
    AUTO(pbs_record_free) struct pbs_record server = {0};
    AUTO(pbs_record_free) struct pbs_record queue = {0};
    struct queue_rules rules = {answers, &server, &queue};
    const char *text = answers->server;
    pbs_read_record(&text, &server);
    const char *first = answers->queue ? answers->queue : get(&server, "default_queue");
    AUTO(str_free) char *name = first ? str_ndup(first, strcspn(first, "@")) : NULL;
    if (find_queue(answers, name, &queue))
        add_queue(&found, &rules, true);
    for (text = answers->queues; !answers->queue && pbs_read_record(&text, &queue);)
        if (!str_equal(queue.name, name) && open_to_user(&queue, answers))
            add_queue(&found, &rules, false);
    inventory_finish(&found, site);
}
