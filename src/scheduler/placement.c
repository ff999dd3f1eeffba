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
    /* Of the user's partitions, only those that hold the job are named. */
    const char *named = query->spec->partition,
               *first = query->site->tiers[choice->first].partition;
    place->partition = gather(choice, offsetof(struct tier, partition), ",");
    if (named && !(place->partition && strchr(named, ',') && str_list_has(named, ',', first)))
        str_set(&place->partition, str_dup(named));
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

/* Whether the rules of both tiers make the same job of the request. */
static bool asks_the_same(const struct placement_query *query, const struct tier *a,
                          const struct tier *b)
{
    struct request on_a = site_fit(a, &query->request), on_b = site_fit(b, &query->request);
    return request_equal(&on_a, &on_b) && a->omit_mem == b->omit_mem &&
           a->min_nodes == b->min_nodes;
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
            asks_the_same(query, &tiers[query->tiers[i]], &tiers[choice->first]) &&
            (!query->discovered || query->spec->partition ||
             str_equal(tiers[query->tiers[i]].partition, tiers[choice->first].partition));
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
 * out, the job is sent to good nodes by name. */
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
        for (size_t i = 0; avoiding && i < good.count; i++)
            strvec_push(&place->hosts, good.items[(query->turn + i) % good.count]);
        return;
    }
    for (size_t i = 0; avoiding && i < query->avoid->count; i++)
        if (hosts_have(&wanted, query->avoid->items[i]))
            hosts_add(&others, query->avoid->items[i], NULL);
    strvec_extend(&place->exclude, &others.names);
}

/* What the scheduler reports of the job's partition, which a site file need not repeat; or NULL. */
static const struct tier *find_reported(const struct placement_query *query,
                                        const struct placement *place)
{
    const struct site *inventory = query->inventory;
    for (size_t i = 0; !query->discovered && inventory && i < inventory->tier_count; i++)
        if (place->partition ? str_list_has(place->partition, ',', inventory->tiers[i].partition)
                             : i == 0)
            return &inventory->tiers[i];
    return NULL;
}

/* The job names its tiers, and prefers other nodes to the bad ones. */
static void list_tiers(const struct tier_choice *choice, struct placement *place)
{
    const struct placement_query *query = choice->query;
    const struct tier *first = &query->site->tiers[choice->first];
    place->partition = str_dup(query->spec->partition ? query->spec->partition : first->partition);
    place->tiers = xcalloc(query->tier_count, sizeof(const struct tier *));
    for (size_t i = 0; i < query->tier_count; i++) {
        const struct tier *tier = &query->site->tiers[query->tiers[i]];
        if (choice->chosen[query->tiers[i]] && str_equal(tier->partition, first->partition) &&
            str_equal(tier->gpu_type, first->gpu_type))
            place->tiers[place->tier_count++] = tier;
    }
    if (query->avoid)
        strvec_extend(&place->exclude, query->avoid);
}

static void describe_closely(struct tier_choice *choice, struct placement *place)
{
    describe(choice, place);
    if (is_loose(choice, place)) {
        memset(choice->chosen, 0, sizeof choice->chosen);
        choice->chosen[choice->first] = true;
        placement_free(place);
        describe(choice, place);
    }
    place_on_nodes(choice, place);
}

size_t placement_make(const struct placement_query *query, struct placement *placement)
{
    struct tier_choice choice = {.query = query};
    choose(&choice);
    if (scheduler_find(query->spec->on)->places_by_selector)
        list_tiers(&choice, placement);
    else
        describe_closely(&choice, placement);
    const struct tier *own = &query->site->tiers[choice.first];
    const struct tier *reported = find_reported(query, placement);
    const struct tier *rules =
        reported && tier_rules_equal(own, &(struct tier){0}) ? reported : own;
    struct request request = query->request;
    if (query->may_shorten && reported && reported->max_time_s)
        request.time_s = MIN(request.time_s, reported->max_time_s);
    placement->least = site_fit(rules, &request);
    placement->min_nodes = rules->min_nodes;
    placement->omit_mem = rules->omit_mem;
    return choice.first;
}

static bool asks_beyond(const struct pairs *asked, const struct pairs *offered)
{
    for (size_t i = 0; i < asked->count; i++)
        if (!str_equal(pairs_get(offered, asked->items[i].name), asked->items[i].value))
            return true;
    return false;
}

/* Whether a job for tier `a` names something that keeps it off the nodes of `b`. */
static bool stays_off(const struct spec *spec, const struct tier *a, const struct tier *b)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    if (ops->places_by_selector)
        return a->nodes || asks_beyond(&a->selector, &b->selector);
    bool one_partition =
        spec->partition && !(a->partition && str_list_has(spec->partition, ',', a->partition));
    if ((!one_partition && !str_equal(a->partition, b->partition)) ||
        (ops->excludes_nodes && (a->nodes || b->nodes)))
        return true;
    if (!ops->places_by_select)
        return (a->constraint && !str_equal(a->constraint, b->constraint)) ||
               (a->gpu_type && !str_equal(a->gpu_type, b->gpu_type));
    return asks_beyond(&a->select, &b->select);
}

/* The harm if a job for `a` may land on `b`, or NULL. No scheduler knows GPU memory or prices. */
static const char *harm_of_mixing(const struct spec *spec, const struct tier *a,
                                  const struct tier *b)
{
    if (!a->gpus != !b->gpus || stays_off(spec, a, b))
        return NULL;
    if (b->vram_bytes && b->vram_bytes < a->vram_bytes)
        return "a task could get the smaller card";
    if (a->vram_bytes && a->vram_bytes < b->vram_bytes)
        return NULL; /* the other way round says more, if they mix that way too */
    bool prices_differ = a->price < b->price || a->price > b->price;
    return prices_differ && !stays_off(spec, b, a) ? "a task could be recorded at the wrong price"
                                                   : NULL;
}

/* Drops the tiers of other partitions than those named, unless that would leave none. */
static void keep_named_partitions(const char *named, struct site *site)
{
    bool any = false;
    for (size_t i = 0; i < site->tier_count; i++)
        any |= site->tiers[i].partition && str_list_has(named, ',', site->tiers[i].partition);
    size_t kept = 0;
    for (size_t i = 0; i < site->tier_count; i++) {
        if (any && site->tiers[i].partition && !str_list_has(named, ',', site->tiers[i].partition))
            tier_free(&site->tiers[i]);
        else
            site->tiers[kept++] = site->tiers[i];
    }
    site->tier_count = kept;
}

bool placement_prepare_site(const struct spec *spec, bool with_gpus, struct site *site,
                            struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    keep_named_partitions(spec->partition, site);
    const struct tier *end = site->tiers + site->tier_count;
    for (const struct tier *a = site->tiers; a < end; a++) {
        for (const struct tier *b = site->tiers; b < end; b++) {
            const char *harm = with_gpus || !a->gpus ? harm_of_mixing(spec, a, b) : NULL;
            if (!harm)
                continue;
            error_where(err, "%s", site->source);
            error_note(err, "%s may put a job for '%s' on a node of '%s', so %s", ops->title,
                       a->name, b->name, harm);
            error_note(err, "nothing was started");
            error_hint(err, "give each tier its own %s%s; 'snug site' shows what this cluster has",
                       ops->places_by_selector ? "selector" : ops->queue_noun,
                       ops->places_by_selector ? ""
                       : ops->places_by_select ? " or select"
                                               : ", constraint, gpu_type or nodes");
            return error_set(err, "a job cannot tell the tiers '%s' and '%s' apart", a->name,
                             b->name);
        }
    }
    return true;
}

void placement_free(struct placement *placement)
{
    free(placement->partition);
    free(placement->constraint);
    free(placement->gpu_type);
    free(placement->tiers);
    strvec_free(&placement->exclude);
    strvec_free(&placement->hosts);
    pairs_free(&placement->select);
    *placement = (struct placement){0};
}
