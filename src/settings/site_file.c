#include "settings/site_file.h"

#include <math.h>
#include <unistd.h>

#include "formula/units.h"
#include "scheduler/scheduler.h"
#include "settings/value.h"

#define TIER(field) offsetof(struct tier, field)
#define EXAMPLE "tiers: [{name: node, cpus: 32, mem: 128G}]"

enum { MAX_DEVICES = 1 << 20 };

const struct tier_key tier_keys[] = {
    {"name", TIER_TEXT, TIER(name), true, "what plans and results call the tier"},
    {"cpus", TIER_COUNT, TIER(cpus), true, "cores of one node"},
    {"mem", TIER_SIZE, TIER(mem_bytes), true, "memory of one node"},
    {"gpus", TIER_COUNT, TIER(gpus), false, "GPUs of one node"},
    {"vram", TIER_SIZE, TIER(vram_bytes), false, "memory of each GPU"},
    {"price", TIER_PRICE, TIER(price), false, "the cost of one node for an hour"},
    {"max_time", TIER_TIME, TIER(max_time_s), false, "the longest job"},
    {"partition", TIER_TEXT, TIER(partition), false, "Slurm's partition, or PBS's queue"},
    {"constraint", TIER_TEXT, TIER(constraint), false, "the features that Slurm is asked for"},
    {"gpu_type", TIER_TEXT, TIER(gpu_type), false, "the type in Slurm's gres, as in gpu:a100:1"},
    {"nodes", TIER_TEXT, TIER(nodes), false, "its hosts, as in gpu[01-04]"},
    {"select", TIER_SELECT, TIER(select), false, "keys and values added to PBS's chunk"},
    {"selector", TIER_LABELS, TIER(selector), false, "the labels of its nodes, on Kubernetes"},
    {"tolerations", TIER_KEYS, TIER(tolerations), false, "the keys of those nodes' taints"},
    {"whole_node", TIER_SWITCH, TIER(whole_node), false, "a job gets, and is charged, whole nodes"},
    {"min_nodes", TIER_COUNT, TIER(min_nodes), false, "the fewest nodes of a job"},
    {"min_cpus", TIER_COUNT, TIER(least.cpus), false, "the fewest cores of a job, on each node"},
    {"min_gpus", TIER_COUNT, TIER(least.gpus), false, "the fewest GPUs; other tasks stay away"},
    {"min_mem", TIER_SIZE, TIER(least.mem_bytes), false, "the least memory of a job, on each node"},
    {"min_time", TIER_TIME, TIER(least.time_s), false, "the shortest time limit of a job"},
    {"cpu_step", TIER_COUNT, TIER(cpu_step), false, "cores are given in multiples of this"},
    {"max_mem_per_cpu", TIER_SIZE, TIER(mem_per_cpu_bytes), false, "more memory takes more cores"},
    {"omit_mem", TIER_SWITCH, TIER(omit_mem), false, "jobs must not ask the scheduler for memory"},
    {0},
};

char *site_file_find(const char *given)
{
    const char *named = given ? given : getenv("SNUG_SITE");
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (named && *named)
        return str_dup(named);
    AUTO(str_free) char *path = NULL;
    if (config && *config == '/')
        path = str_printf("%s/snug/site.yaml", config);
    else if (home && *home)
        path = str_printf("%s/.config/snug/site.yaml", home);
    return path && access(path, F_OK) == 0 ? STEAL(path) : NULL;
}

static bool read_pairs(const struct node *map, const struct tier_key *of, struct pairs *pairs,
                       struct error *err)
{
    if (!node_expect(map, NODE_MAP, of->key, err))
        return false;
    for (size_t i = 0; i < map->count; i++) {
        const struct node *key = map->members[i].key, *value = map->members[i].value;
        if (!node_expect(value, NODE_TEXT, key->text, err))
            return false;
        if (of->type == TIER_SELECT && !scheduler_check_select(key->text, value->text, err)) {
            node_blame(key, err);
            return false;
        }
        pairs_set(pairs, key->text, value->text);
    }
    return true;
}

/* One key may stand without a list. */
static bool read_keys(const struct node *list, const char *name, struct strvec *keys,
                      struct error *err)
{
    bool is_list = list->kind == NODE_LIST;
    for (size_t i = 0; i < (is_list ? list->count : 1); i++) {
        const struct node *key = is_list ? list->members[i].value : list;
        if (key->kind != NODE_TEXT || !*key->text || strpbrk(key->text, "=: \r\n")) {
            error_hint(err, "write only the keys, as in %s: [nvidia.com/gpu]", name);
            return node_refuse(key, err, "'%s' is a list of the keys of taints", name);
        }
        strvec_push(keys, key->text);
    }
    return true;
}

static bool read_text(const struct tier_key *key, const char *text, void *field, struct error *err)
{
    int64_t count = 0;
    switch (key->type) {
    case TIER_COUNT:
        if (!value_read_whole(text, key->required, MAX_DEVICES, &count, err))
            return false;
        *(int32_t *)field = (int32_t)count;
        return true;
    case TIER_SIZE:
        return units_size(text, field, err) &&
               (*(int64_t *)field || !key->required || error_set(err, "a tier needs some memory"));
    case TIER_TIME:
        return units_time(text, field, err);
    case TIER_SWITCH:
        return value_switch.read(NULL, &(struct setting){.text = (char *)text}, field, err);
    case TIER_PRICE:
        return value_read_amount(text, field, err);
    default:
        str_set(field, str_dup(text));
        return (*text && !strpbrk(text, "\r\n")) ||
               error_set(err, "'%s' must be one line of text", key->key);
    }
}

static bool read_key(const struct node *map, const struct tier_key *key, struct tier *tier,
                     struct error *err)
{
    const struct node *value = node_get(map, key->key);
    void *field = (char *)tier + key->offset;
    if (key->offset == TIER(partition) && node_get(map, "queue")) {
        if (value)
            return node_refuse(value, err, "the key 'partition' is repeated, as 'queue'");
        value = node_get(map, "queue");
    }
    if (!key->required && (!value || value->kind == NODE_NULL))
        return true;
    if (!value) {
        error_hint(err, "every tier has a name, cpus and mem: " EXAMPLE);
        return node_refuse(map, err, "a tier has no '%s'", key->key);
    }
    if (key->type == TIER_SELECT || key->type == TIER_LABELS)
        return read_pairs(value, key, field, err);
    if (key->type == TIER_KEYS)
        return read_keys(value, key->key, field, err);
    if (!node_expect(value, NODE_TEXT, key->key, err))
        return false;
    if (read_text(key, value->text, field, err))
        return true;
    node_blame(value, err);
    return false;
}

static bool read_tier(const struct node *map, struct tier *tier, struct error *err)
{
    AUTO(strbuf_free) struct strbuf keys = {0};
    for (const struct tier_key *key = tier_keys; key->key; key++)
        strbuf_printf(&keys, "%s|", key->key);
    strbuf_puts(&keys, "queue");
    tier->price = NAN;
    if (!node_expect(map, NODE_MAP, "a tier", err) || !node_check_keys(map, keys.data, err))
        return false;
    for (const struct tier_key *key = tier_keys; key->key; key++)
        if (!read_key(map, key, tier, err))
            return false;
    if (!tier->vram_bytes || tier->gpus)
        return true;
    error_hint(err, "add 'gpus', the number of cards in one node");
    return node_refuse(node_get(map, "vram"), err, "the tier '%s' has vram but no GPU", tier->name);
}

bool site_file_parse(const struct document *document, struct site *site, struct error *err)
{
    const struct node *root = document->root, *list = node_get(root, "tiers");
    site->source = str_dup(document->path);
    if (!node_expect(root, NODE_MAP, document->path, err) || !node_check_keys(root, "tiers", err))
        return false;
    if (!list || list->kind != NODE_LIST || !list->count) {
        error_hint(err, "'snug site' prints a site file; the least is: " EXAMPLE);
        if (list && !node_expect(list, NODE_LIST, "tiers", err))
            return false;
        return error_set(err, "the site file '%s' has no tiers", document->path);
    }
    if (list->count > SITE_MAX_TIERS)
        return node_refuse(list, err, "a site has over %d tiers", SITE_MAX_TIERS);
    for (size_t i = 0; i < list->count; i++) {
        const struct node *map = list->members[i].value;
        if (!read_tier(map, ARRAY_PUSH(site->tiers, site->tier_count), err))
            return false;
        for (size_t j = 0; j < i; j++)
            if (str_equal(site->tiers[j].name, site->tiers[i].name))
                return node_refuse(node_get(map, "name"), err, "two tiers are named '%s'",
                                   site->tiers[i].name);
    }
    return true;
}

bool site_file_read(const char *path, struct site *site, struct error *err)
{
    AUTO(document_free) struct document document = {0};
    if (document_read(&document, path, err))
        return site_file_parse(&document, site, err);
    if (err->code && str_equal(path, getenv("SNUG_SITE")))
        error_note(err, "it is the site file that $SNUG_SITE names");
    return false;
}

static void write_select(struct strbuf *out, const struct pairs *select)
{
    for (size_t i = 0; i < select->count; i++) {
        strbuf_puts(out, i ? ", " : "{");
        document_add_text(out, select->items[i].name);
        strbuf_puts(out, ": ");
        document_add_text(out, select->items[i].value);
    }
    strbuf_puts(out, select->count ? "}" : "");
}

static void write_keys(struct strbuf *out, const struct strvec *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        strbuf_puts(out, i ? ", " : "[");
        document_add_text(out, keys->items[i]);
    }
    strbuf_puts(out, keys->count ? "]" : "");
}

/* Appends nothing for a value that was not given. */
static void write_value(struct strbuf *out, const struct tier_key *key, const void *field)
{
    if (key->type == TIER_TEXT && *(char *const *)field && **(char *const *)field)
        document_add_text(out, *(char *const *)field);
    else if (key->type == TIER_COUNT && *(const int32_t *)field)
        strbuf_printf(out, "%d", *(const int32_t *)field);
    else if (key->type == TIER_SIZE && *(const int64_t *)field)
        strbuf_puts(out, show_size_flag(*(const int64_t *)field).text);
    else if (key->type == TIER_TIME && *(const int64_t *)field)
        strbuf_puts(out, show_time_flag(*(const int64_t *)field).text);
    else if (key->type == TIER_PRICE && !isnan(*(const double *)field))
        strbuf_puts(out, value_show_amount(*(const double *)field).text);
    else if (key->type == TIER_SWITCH && *(const bool *)field)
        strbuf_puts(out, "true");
    else if (key->type == TIER_SELECT || key->type == TIER_LABELS)
        write_select(out, field);
    else if (key->type == TIER_KEYS)
        write_keys(out, field);
}

static void write_tier(struct strbuf *out, const struct tier *tier, bool confirm_vram)
{
    for (const struct tier_key *key = tier_keys; key->key; key++) {
        AUTO(strbuf_free) struct strbuf value = {0};
        write_value(&value, key, (const char *)tier + key->offset);
        bool is_vram = key->offset == TIER(vram_bytes) && tier->gpus;
        if (value.length)
            strbuf_printf(
                out, "  %c %s: %s%s\n", key == tier_keys ? '-' : ' ', key->key, value.data,
                is_vram && confirm_vram ? "  # a guess: confirm this with nvidia-smi" : "");
        else if (is_vram)
            strbuf_puts(out,
                        "    # vram: not known; confirm it with nvidia-smi, and add it here\n");
    }
}

void site_file_write(struct strbuf *out, const struct site *site, const bool *confirm_vram)
{
    strbuf_puts(out, "tiers:\n");
    for (size_t i = 0; i < site->tier_count; i++)
        write_tier(out, &site->tiers[i], confirm_vram && confirm_vram[i]);
}
