#include "scheduler/placement.h"

#include "base/map.h"
#include "scheduler/parse.h"

struct tier_choice {
    const struct placement_query *query;
    bool chosen[SITE_MAX_TIERS];
    size_t first;
};

/* A set of node names, in the order first added. */
struct hosts {
    struct strvec names;
    struct map index;
};

static void hosts_free(struct hosts *hosts)
{
    strvec_free(&hosts->names);
    map_free(&hosts->index);
}

static bool hosts_have(const struct hosts *hosts, const char *name)
{
    return map_get(&hosts->index, name) != MAP_MISSING;
}

static void hosts_add(struct hosts *hosts, const char *list, const struct hosts *except)
{
    AUTO(strvec_free) struct strvec names = {0};
    hostlist_expand(list ? list : "", &names);
    for (size_t i = 0; i < names.count; i++) {
        if (hosts_have(hosts, names.items[i]) || (except && hosts_have(except, names.items[i])))
            continue;
        strvec_push(&hosts->names, names.items[i]);
        map_add(&hosts->index, hosts->names.items[hosts->names.count - 1], 0);
    }
}

/* One text field of the chosen tiers, joined; NULL if any of them leaves it open. */
static char *gather(const struct tier_choice *choice, size_t offset, const char *joint)
{
    const struct site *site = choice->query->site;
    AUTO(strvec_free) struct strvec values = {0};
    for (size_t i = 0; i < site->tier_count; i++) {
        const char *value = *(char *const *)((const char *)&site->tiers[i] + offset);
        if (choice->chosen[i] && !value)
            return NULL;
        if (choice->chosen[i] && !strvec_has(&values, value))
            strvec_push(&values, value);
    }
    return strvec_join(&values, joint);
}

static void add_common_select(const struct tier_choice *choice, struct pairs *select)
{
    const struct site *site = choice->query->site;
    const struct pairs *first = &site->tiers[choice->first].select;
    for (size_t k = 0; k < first->count; k++) {
        const struct pair *pair = &first->items[k];
        bool common = true;
        for (size_t i = 0; i < site->tier_count; i++)
            common &= !choice->chosen[i] ||
                      str_equal(pairs_get(&site->tiers[i].select, pair->name), pair->value);
        if (common)
            pairs_set(select, pair->name, pair->value);
    }
}

static void describe(const struct tier_choice *choice, struct placement *place)
{
    const struct placement_query *query = choice->query;
    place->partition = query->spec->partition
                           ? str_dup(query->spec->partition)
                           : gather(choice, offsetof(struct tier, partition), ",");
    place->constraint = gather(choice, offsetof(struct tier, constraint), "|");
    place->gpu_type = gather(choice, offsetof(struct tier, gpu_type), ",");
    if (place->gpu_type && strchr(place->gpu_type, ','))
        str_set(&place->gpu_type, NULL);
    if (query->request.gpus > 0 || !query->discovered)
        add_common_select(choice, &place->select);
}

static bool differs(const char *asked, const char *value, char separator)
{
    if (!asked)
        return false;
    AUTO(strvec_free) struct strvec options = {0};
    strvec_split(&options, asked, separator);
    return value && !str_equal(asked, value) && !strvec_has(&options, value);
}

/* Whether the scheduler might put a job so placed on a node of this tier. */
static bool admits(const struct placement_query *query, const struct placement *place,
                   const struct tier *tier)
{
    const struct request *request = &query->request;
    bool by_select = scheduler_find(query->spec->on)->places_by_select;
    if ((tier->cpus > 0 && tier->cpus < request->cpus) || tier->gpus < request->gpus ||
        (tier->mem_bytes > 0 && tier->mem_bytes < request->mem_bytes) ||
        differs(place->partition, tier->partition, ','))
        return false;
    for (size_t i = 0; by_select && i < place->select.count; i++)
        if (!str_equal(pairs_get(&tier->select, place->select.items[i].name),
                       place->select.items[i].value))
            return false;
    return by_select || !(differs(place->constraint, tier->constraint, '|') ||
                          (request->gpus > 0 && differs(place->gpu_type, tier->gpu_type, ',')));
}

/* Whether the description says less than the tiers do, or lets the job onto another tier that
 * cannot be excluded by its nodes. */
static bool is_loose(const struct tier_choice *choice, const struct placement *place)
{
    const struct placement_query *query = choice->query;
    const struct scheduler_ops *ops = scheduler_find(query->spec->on);
    if (!ops->takes_several_partitions && place->partition && strchr(place->partition, ','))
        return true;
    for (size_t i = 0; i < query->site->tier_count; i++) {
        const struct tier *tier = &query->site->tiers[i];
        if (choice->chosen[i]
                ? (tier->partition && !place->partition) ||
                      (tier->constraint && strpbrk(tier->constraint, "&[(*") &&
                       !str_equal(tier->constraint, place->constraint))
                : admits(query, place, tier) && (!ops->excludes_nodes || !tier->nodes))
            return true;
    }
    return false;
}

static void choose(struct tier_choice *choice)
{
    const struct placement_query *query = choice->query;
    const struct tier *tiers = query->site->tiers;
    choice->first = query->tiers[0];
    for (size_t i = 0; query->discovered && i < query->tier_count; i++)
        choice->first = MIN(choice->first, query->tiers[i]);
    for (size_t i = 0; i < query->tier_count; i++)
        choice->chosen[query->tiers[i]] =
            !query->discovered || query->spec->partition ||
            str_equal(tiers[query->tiers[i]].partition, tiers[choice->first].partition);
}

/* Sorts the nodes that the placement admits into those of the chosen tiers and the rest. */
static void sort_nodes(const struct tier_choice *choice, const struct placement *place,
                       struct hosts *wanted, struct hosts *others)
{
    const struct placement_query *query = choice->query;
    const struct site *site = query->site, *inventory = query->inventory;
    bool all_named = true;
    for (size_t i = 0; i < site->tier_count; i++) {
        if (choice->chosen[i])
            hosts_add(wanted, site->tiers[i].nodes, NULL);
        all_named &= !choice->chosen[i] || site->tiers[i].nodes;
    }
    for (size_t i = 0; i < site->tier_count; i++)
        if (!choice->chosen[i] && admits(query, place, &site->tiers[i]))
            hosts_add(others, site->tiers[i].nodes, wanted);
    for (size_t i = 0; inventory && i < inventory->tier_count; i++) {
        const struct tier *tier = &inventory->tiers[i];
        bool reached =
            place->partition || str_equal(tier->partition, inventory->tiers[0].partition);
        if (reached && admits(query, place, tier))
            hosts_add(all_named ? others : wanted, tier->nodes, all_named ? wanted : others);
    }
}

/* Keeps the job off other tiers' nodes and off bad ones. Where the scheduler cannot leave a node
 * out, the job is sent to one good node by name. */
static void place_on_nodes(const struct tier_choice *choice, struct placement *place)
{
    const struct placement_query *query = choice->query;
    AUTO(hosts_free) struct hosts wanted = {0};
    AUTO(hosts_free) struct hosts others = {0};
    AUTO(strvec_free) struct strvec good = {0};
    sort_nodes(choice, place, &wanted, &others);
    for (size_t i = 0; i < wanted.names.count; i++)
        if (!query->avoid || !strvec_has(query->avoid, wanted.names.items[i]))
            strvec_push(&good, wanted.names.items[i]);
    bool avoiding = good.count > 0 && good.count < wanted.names.count;
    if (!scheduler_find(query->spec->on)->excludes_nodes) {
        if (avoiding)
            place->host = str_dup(good.items[query->turn % good.count]);
        return;
    }
    for (size_t i = 0; avoiding && i < query->avoid->count; i++)
        if (hosts_have(&wanted, query->avoid->items[i]))
            hosts_add(&others, query->avoid->items[i], NULL);
    strvec_extend(&place->exclude, &others.names);
}

size_t placement_make(const struct placement_query *query, struct placement *placement)
{
    struct tier_choice choice = {.query = query};
    choose(&choice);
    describe(&choice, placement);
    if (is_loose(&choice, placement)) {
        memset(choice.chosen, 0, sizeof choice.chosen);
        choice.chosen[choice.first] = true;
        placement_free(placement);
        describe(&choice, placement);
    }
    place_on_nodes(&choice, placement);
    return choice.first;
}

void placement_free(struct placement *placement)
{
    free(placement->partition);
    free(placement->constraint);
    free(placement->gpu_type);
    free(placement->host);
    strvec_free(&placement->exclude);
    pairs_free(&placement->select);
    *placement = (struct placement){0};
}
