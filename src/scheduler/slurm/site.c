/* Reads what Slurm says of its nodes, partitions and limits. */
#include "base/show.h"
#include "scheduler/inventory.h"
#include "scheduler/parse.h"
#include "scheduler/slurm/slurm.h"

/* The fields of the first line that begins with "name|". */
static bool find_row(const char *text, const char *name, size_t count, struct strvec *fields)
{
    AUTO(str_free) char *copy = str_dup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        strvec_split(fields, line, '|');
        if (fields->count >= count && (!name || str_equal(fields->items[0], name)))
            return true;
        strvec_free(fields);
    }
    return false;
}

static int64_t tighter(int64_t limit, int64_t other)
{
    return other > 0 && (limit <= 0 || other < limit) ? other : limit;
}

/* A row of NAME|MaxWall|MaxTRES|MaxSubmit. A limit that is set already stands, as in Slurm, where
 * the QOS's limits come before the association's. */
static void take_limits(const struct strvec *row, const char *kind, struct site_limits *limits)
{
    struct request most = {.time_s = MAX(parse_duration_s(row->items[1]), 0)};
    slurm_read_resources(row->items[2], &most);
    for (int i = 0; i < RESOURCE_COUNT; i++) {
        if (request_get(&most, i) <= 0 || request_get(&limits->job, i) > 0)
            continue;
        request_set(&limits->job, i, request_get(&most, i));
        if (!limits->job_source)
            limits->job_source = str_printf("%s '%s'", kind, row->items[0]);
    }
    if (limits->queued_jobs == 0)
        limits->queued_jobs = (uint32_t)MIN(MAX(parse_number(row->items[3]), 0), INT32_MAX);
}

char *slurm_read_setting(const char *config, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = config; (at = strstr(at, key)); at++) {
        const char *value = at + length + strspn(at + length, " ");
        if ((at == config || at[-1] == '\n') && str_starts(value, "= "))
            return str_ndup(value + 2, strcspn(value + 2, "\n"));
    }
    return NULL;
}

static int64_t config_number(const char *config, const char *key)
{
    const char *at = strstr(config, key);
    return at ? parse_number(at + strlen(key) + strspn(at + strlen(key), " =")) : -1;
}

void slurm_read_limits(const struct slurm_answers *answers, struct site_limits *limits)
{
    int64_t array = config_number(answers->config, "MaxArraySize");
    array = array == 0 ? 1 : tighter(array, config_number(answers->config, "max_array_tasks"));
    limits->array_size = (uint32_t)MIN(MAX(array, 0), INT32_MAX);
    AUTO(strvec_free) struct strvec association = {0};
    AUTO(strvec_free) struct strvec qos = {0};
    bool associated =
        answers->account && find_row(answers->associations, answers->account, 5, &association);
    const char *name = answers->chosen_qos;
    if (!name && associated)
        name = *association.items[4] ? association.items[4] : "normal";
    if (name && find_row(answers->qos, name, 4, &qos))
        take_limits(&qos, "QOS", limits);
    if (associated)
        take_limits(&association, "account", limits);
}

/* gpu:t4:2(S:0-1),gpu:a100:1,tmp:100G: a node with two types of GPU is in two tiers. */
static void add_node(struct inventory *inventory, struct tier node, const char *gres,
                     const char *features)
{
    AUTO(strvec_free) struct strvec items = {0};
    strvec_split(&items, gres, ',');
    for (size_t i = 0; i < items.count; i++) {
        if (!str_starts(items.items[i], "gpu:"))
            continue;
        char *type = items.items[i] + 4;
        type[strcspn(type, "(")] = '\0';
        char *count = strrchr(type, ':');
        node.gpus = (int32_t)MIN(MAX(parse_number(count ? count + 1 : type), 1), 1024);
        type[strcspn(type, ":")] = '\0';
        node.gpu_type = count ? type : NULL;
        node.vram_bytes = parse_vram_bytes(node.gpu_type);
        if (node.vram_bytes == 0)
            node.vram_bytes = parse_vram_bytes(features);
        inventory_add(inventory, &node);
    }
    if (node.gpus == 0)
        inventory_add(inventory, &node);
}

struct partition {
    char *name;
    int64_t max_time_s, max_mem_bytes;
    int rank; /* lower is tried first */
};

static void add_partition_nodes(struct inventory *inventory, const char *nodes,
                                const struct partition *partition)
{
    enum { NODE, PARTITION, CPUS, MEMORY, GRES, FEATURES, STATE, FIELDS };
    AUTO(str_free) char *copy = str_dup(nodes);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO(strvec_free) struct strvec row = {0};
        strvec_split(&row, line, '|');
        if (row.count < FIELDS || !str_equal(row.items[PARTITION], partition->name))
            continue;
        int64_t mem_bytes = parse_size_bytes(row.items[MEMORY], MIB);
        /* A site that does not schedule memory leaves each node at 1 MiB. */
        mem_bytes = mem_bytes == MIB ? 1024 * GIB : mem_bytes;
        struct tier node = {
            .name = row.items[NODE],
            .partition = partition->name,
            .cpus = (int32_t)MIN(parse_number(row.items[CPUS]), INT32_MAX),
            .mem_bytes = tighter(mem_bytes, partition->max_mem_bytes),
            .max_time_s = partition->max_time_s,
        };
        add_node(inventory, node, row.items[GRES], row.items[FEATURES]);
    }
}

static bool field_is(const char *line, const char *key, const char *value)
{
    AUTO(str_free) char *found = slurm_read_field(line, key);
    return str_equal(found, value);
}

static bool allows(const char *line, const char *allow_key, const char *deny_key, const char *name)
{
    AUTO(str_free) char *allowed = slurm_read_field(line, allow_key);
    AUTO(str_free) char *denied = slurm_read_field(line, deny_key);
    return !name || ((!allowed || str_equal(allowed, "ALL") || list_has(allowed, name)) &&
                     !list_has(denied, name));
}

static bool open_to_user(const struct slurm_answers *answers, const char *line)
{
    return !field_is(line, "State", "INACTIVE") && !field_is(line, "State", "DRAIN") &&
           !field_is(line, "RootOnly", "YES") && !field_is(line, "ReqResv", "YES") &&
           allows(line, "AllowQos", "DenyQos", answers->chosen_qos);
}

static struct partition read_partition(const struct slurm_answers *answers, const char *line)
{
    AUTO(str_free) char *time = slurm_read_field(line, "MaxTime");
    AUTO(str_free) char *memory = slurm_read_field(line, "MaxMemPerNode");
    AUTO(str_free) char *qos_name = slurm_read_field(line, "QoS");
    AUTO(site_limits_free) struct site_limits limits = {0};
    AUTO(strvec_free) struct strvec qos = {0};
    if (qos_name && find_row(answers->qos, qos_name, 4, &qos))
        take_limits(&qos, "QOS", &limits);
    /* These may hold through a parent account or a group, which cannot be seen from here. */
    bool doubtful = !allows(line, "AllowAccounts", "DenyAccounts", answers->account) ||
                    !field_is(line, "AllowGroups", "ALL") || !field_is(line, "State", "UP");
    bool preempted = !field_is(line, "PreemptMode", "OFF");
    return (struct partition){
        .name = slurm_read_field(line, "PartitionName"),
        .max_time_s = tighter(limits.job.time_s, parse_duration_s(time)),
        .max_mem_bytes = tighter(limits.job.mem_bytes, parse_size_bytes(memory, MIB)),
        .rank = field_is(line, "Default", "YES") ? 0 : 1 + preempted + 2 * doubtful,
    };
}

void slurm_read_site(const struct slurm_answers *answers, const char *partitions, struct site *site)
{
    enum { RANKS = 5 };
    struct inventory found = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, answers->partitions, '\n');
    for (int rank = 0; rank < RANKS; rank++) {
        for (size_t i = 0; i < lines.count; i++) {
            struct partition partition = read_partition(answers, lines.items[i]);
            if (partition.name && partition.rank == rank &&
                (partitions ? list_has(partitions, partition.name)
                            : open_to_user(answers, lines.items[i])))
                add_partition_nodes(&found, answers->nodes, &partition);
            free(partition.name);
        }
    }
    inventory_finish(&found, site);
}
