/* Turns what Slurm says of its nodes, partitions and settings into tiers. */
#include "base/map.h"
#include "base/show.h"
#include "scheduler/inventory.h"
#include "scheduler/parse.h"
#include "scheduler/slurm/slurm.h"

/* Lower ranks are tried first. */
enum { RANK_DEFAULT, RANK_USUAL, RANK_PREEMPTED, RANK_DOUBTFUL, RANK_CLOSED };

/* One partition, with the settings and limits that apply to it. */
struct partition {
    const struct slurm_answers *answers;
    const char *line; /* of scontrol show partition */
    char *name;
    struct slurm_limits limits;
    bool is_named; /* by --partition */
    int rank;
};

static void partition_free(struct partition *partition)
{
    free(partition->name);
    slurm_limits_free(&partition->limits);
}

static bool setting_has(const char *config, const char *key, const char *fragment)
{
    AUTO(str_free) char *value = slurm_read_setting(config, key);
    return value && strcasestr(value, fragment);
}

static int64_t setting_number(const char *config, const char *key)
{
    AUTO(str_free) char *value = slurm_read_setting(config, key);
    return parse_number(value);
}

static bool field_is(const char *line, const char *key, const char *value)
{
    AUTO(str_free) char *found = slurm_read_field(line, key);
    return str_equal(found, value);
}

/* A count, or a size in MiB, in one of scontrol's lines. 0 if it is absent or UNLIMITED. */
static int32_t field_number(const char *line, const char *key)
{
    AUTO(str_free) char *found = slurm_read_field(line, key);
    return (int32_t)MIN(MAX(parse_number(found), 0), INT32_MAX);
}

/* The lower of two bounds, where one that is not above 0 is no bound. */
static int64_t tighter(int64_t limit, int64_t other)
{
    return other > 0 && (limit <= 0 || other < limit) ? other : MAX(limit, 0);
}

/* MaxMemPerCPU or MaxMemPerNode. Either one in a partition replaces both of the cluster's. */
static int64_t max_mem_bytes(const struct partition *partition, const char *key)
{
    const char *line = partition->line;
    bool own = field_number(line, "MaxMemPerCPU") || field_number(line, "MaxMemPerNode");
    int64_t mib = own ? field_number(line, key) : setting_number(partition->answers->config, key);
    return MIN(MAX(mib, 0), INT32_MAX) * MIB;
}

static int64_t max_time_s(const struct partition *partition)
{
    AUTO(str_free) char *own = slurm_read_field(partition->line, "MaxTime");
    return tighter(partition->limits.lifts_time ? 0 : parse_duration_s(own),
                   partition->limits.time_s);
}

/* From 26.05, OverSubscribe=EXCLUSIVE is printed as Exclusive=NODE. */
static bool gives_whole_nodes(const struct partition *partition)
{
    const char *line = partition->line;
    return partition->answers->exclusive || field_is(line, "OverSubscribe", "EXCLUSIVE") ||
           field_is(line, "Exclusive", "NODE") || field_is(line, "Exclusive", "TOPO") ||
           setting_has(partition->answers->config, "SelectType", "linear");
}

/* The CPUs in the smallest unit that Slurm gives: a thread, a core or a socket. */
static int32_t cpu_step(const struct partition *partition, const char *details)
{
    AUTO(str_free) char *unit = slurm_read_field(partition->line, "SelectTypeParameters");
    if (!unit || str_equal(unit, "NONE"))
        str_set(&unit, slurm_read_setting(partition->answers->config, "SelectTypeParameters"));
    int32_t cpus = field_number(details, "CPUTot"), sockets = field_number(details, "Sockets");
    int64_t cores = (int64_t)sockets * field_number(details, "CoresPerSocket");
    int64_t step = !unit || !cores             ? 1
                   : strstr(unit, "CR_SOCKET") ? cpus / sockets
                   : strstr(unit, "CR_CORE")   ? cpus / cores
                                               : 1;
    return step > 1 ? (int32_t)step : 0;
}

/* Spreads the smallest job over as many nodes as it needs. */
static void set_least(const struct partition *partition, struct tier *node)
{
    const struct slurm_limits *limits = &partition->limits;
    int64_t nodes = MAX(limits->lifts_min_nodes ? 0 : field_number(partition->line, "MinNodes"),
                        limits->min_nodes);
    nodes = MAX(nodes, (limits->least.cpus + (int64_t)node->cpus - 1) / node->cpus);
    if (nodes < 1)
        nodes = 1;
    node->min_nodes = nodes > 1 ? (int32_t)nodes : 0;
    node->least = (struct request){
        .cpus = (int32_t)((limits->least.cpus + nodes - 1) / nodes),
        .gpus = (int32_t)((limits->least.gpus + nodes - 1) / nodes),
        .mem_bytes = (limits->least.mem_bytes / MIB + nodes - 1) / nodes * MIB,
    };
}

/* Cuts a node down to what one job may have of it. `details` is its line of scontrol show node.
 * False if no job can run there. */
static bool apply_rules(const struct partition *partition, const char *details, struct tier *node)
{
    const struct slurm_limits *limits = &partition->limits;
    /* CPUEfctv, from 22.05, is what CoreSpecCount and CPUSpecList leave. */
    int64_t cpus = field_number(details, "CPUEfctv");
    if (!cpus)
        cpus = node->cpus - (int64_t)field_number(details, "CoreSpecCount") *
                                field_number(details, "ThreadsPerCore");
    cpus = tighter(cpus, field_number(partition->line, "MaxCPUsPerNode"));
    node->whole_node = gives_whole_nodes(partition);
    node->cpu_step = cpu_step(partition, details);
    node->cpus = (int32_t)tighter(cpus, limits->cpus);
    if (node->cpus <= 0 || !limits->cpus || !limits->mem_bytes || !limits->time_s ||
        (node->whole_node && node->cpus < cpus))
        return false;
    node->max_time_s = max_time_s(partition);
    set_least(partition, node);
    /* With no RealMemory a node has 1 MiB, and any --mem is refused. Its real size is not known. */
    node->omit_mem = node->mem_bytes == MIB;
    if (node->omit_mem) {
        node->mem_bytes = 1024 * GIB;
        return true;
    }
    node->mem_per_cpu_bytes = max_mem_bytes(partition, "MaxMemPerCPU");
    node->mem_bytes -= field_number(details, "MemSpecLimit") * MIB;
    if (node->mem_bytes <= 0)
        return false;
    node->mem_bytes = tighter(
        node->mem_bytes, tighter(max_mem_bytes(partition, "MaxMemPerNode"), limits->mem_bytes));
    if (node->mem_per_cpu_bytes && node->mem_bytes / node->mem_per_cpu_bytes >= node->cpus)
        node->mem_bytes = node->mem_per_cpu_bytes * node->cpus;
    return true;
}

static void add_if_usable(struct inventory *inventory, const struct tier *node)
{
    if (node->gpus >= node->least.gpus && node->mem_bytes >= node->least.mem_bytes)
        inventory_add(inventory, node);
}

/* gpu:t4:2(S:0-1),gpu:a100:1,tmp:100G: a node with two types of GPU is in two tiers. */
static void add_node(struct inventory *inventory, struct tier node, int64_t max_gpus,
                     const char *gres, const char *features)
{
    AUTO(strvec_free) struct strvec items = {0};
    strvec_split(&items, gres, ',');
    for (size_t i = 0; max_gpus != 0 && i < items.count; i++) {
        if (!str_starts(items.items[i], "gpu:"))
            continue;
        char *type = items.items[i] + 4;
        type[strcspn(type, "(")] = '\0';
        char *count = strrchr(type, ':');
        node.gpus =
            (int32_t)tighter(MIN(MAX(parse_number(count ? count + 1 : type), 1), 1024), max_gpus);
        type[strcspn(type, ":")] = '\0';
        node.gpu_type = count ? type : NULL;
        node.vram_bytes = parse_vram_bytes(node.gpu_type);
        if (node.vram_bytes == 0)
            node.vram_bytes = parse_vram_bytes(features);
        add_if_usable(inventory, &node);
    }
    if (node.gpus == 0)
        add_if_usable(inventory, &node);
}

/* The lines of scontrol show node, by the node's name. */
struct node_details {
    struct strvec lines, names;
    struct map index;
};

static void node_details_read(struct node_details *details, const char *text)
{
    strvec_split(&details->lines, text, '\n');
    for (uint32_t i = 0; i < details->lines.count; i++) {
        char *name = slurm_read_field(details->lines.items[i], "NodeName");
        if (!name)
            continue;
        strvec_take(&details->names, name);
        map_add(&details->index, name, i);
    }
}

static void node_details_free(struct node_details *details)
{
    strvec_free(&details->lines);
    strvec_free(&details->names);
    map_free(&details->index);
}

static void add_partition(struct inventory *inventory, const struct partition *partition,
                          const struct node_details *details)
{
    enum { NODE, PARTITION, CPUS, MEMORY, GRES, FEATURES, STATE, FIELDS };
    AUTO(str_free) char *copy = str_dup(partition->answers->nodes);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO(strvec_free) struct strvec row = {0};
        strvec_split(&row, line, '|');
        if (row.count < FIELDS || !str_equal(row.items[PARTITION], partition->name))
            continue;
        uint32_t at = map_get(&details->index, row.items[NODE]);
        const char *more = at == MAP_MISSING ? "" : details->lines.items[at];
        struct tier node = {
            .name = row.items[NODE],
            .partition = partition->name,
            .cpus = (int32_t)MIN(parse_number(row.items[CPUS]), INT32_MAX),
            .mem_bytes = parse_size_bytes(row.items[MEMORY], MIB),
        };
        if (!apply_rules(partition, more, &node))
            continue;
        /* Nobody expects a job of several nodes, or another architecture, without asking. */
        AUTO(str_free) char *arch = slurm_read_field(more, "Arch");
        bool surprising = node.min_nodes || (arch && !str_equal(arch, partition->answers->arch));
        if (!surprising || partition->is_named || partition->rank == RANK_DEFAULT)
            add_node(inventory, node, partition->limits.gpus, row.items[GRES], row.items[FEATURES]);
    }
}

static bool allows(const char *line, const char *allow_key, const char *deny_key, const char *name)
{
    AUTO(str_free) char *allowed = slurm_read_field(line, allow_key);
    AUTO(str_free) char *denied = slurm_read_field(line, deny_key);
    return !name || ((!allowed || str_equal(allowed, "ALL") || str_list_has(allowed, ',', name)) &&
                     !str_list_has(denied, ',', name));
}

/* scontrol has already left out the partitions that the user's groups may not use. */
static int rank_of(const struct partition *partition)
{
    const struct slurm_answers *answers = partition->answers;
    const char *line = partition->line;
    bool qos_allowed = allows(line, "AllowQos", "DenyQos", partition->limits.qos);
    /* A site's submit filter may set the QOS itself, and an account may count through a parent. */
    bool filtered = setting_has(answers->config, "JobSubmitPlugins", "lua") && !answers->chosen_qos;
    if (field_is(line, "State", "INACTIVE") || field_is(line, "State", "DRAIN") ||
        field_is(line, "RootOnly", "YES") ||
        (field_is(line, "ReqResv", "YES") && !answers->reserved) ||
        partition->limits.lacks_association || (!qos_allowed && !filtered))
        return RANK_CLOSED;
    if (!qos_allowed || !allows(line, "AllowAccounts", "DenyAccounts", answers->account) ||
        !field_is(line, "State", "UP"))
        return RANK_DOUBTFUL;
    if (answers->usual_partitions ? str_list_has(answers->usual_partitions, ',', partition->name)
                                  : field_is(line, "Default", "YES"))
        return RANK_DEFAULT;
    return field_is(line, "PreemptMode", "OFF") ? RANK_USUAL : RANK_PREEMPTED;
}

static const char *memory_enforcement(const char *config)
{
    if (setting_has(config, "TaskPlugin", "cgroup") &&
        setting_has(config, "ConstrainRAMSpace", "yes"))
        return "cgroup";
    AUTO(str_free) char *parameters = slurm_read_setting(config, "JobAcctGatherParams");
    return !parameters                                       ? NULL
           : str_list_has(parameters, ',', "OverMemoryKill") ? "polling"
                                                             : "none";
}

/* Every element of an array counts against MaxJobCount, which all users share, until some minutes
 * after its end. So snug takes at most half. */
static void read_settings(const char *config, struct site_limits *limits)
{
    AUTO(str_free) char *parameters = slurm_read_setting(config, "SchedulerParameters");
    int64_t array = setting_number(config, "MaxArraySize");
    array =
        array == 0 ? 1 : tighter(array, parse_number(list_value(parameters, "max_array_tasks")));
    limits->array_size = (uint32_t)MIN(array, INT32_MAX);
    limits->queued_jobs =
        (uint32_t)MIN(tighter(0, setting_number(config, "MaxJobCount") / 2), INT32_MAX);
    limits->memory_enforcement = memory_enforcement(config);
}

void slurm_read_site(const struct slurm_answers *answers, const char *named, struct site *site,
                     struct site_limits *limits)
{
    struct inventory found = {0};
    AUTO(node_details_free) struct node_details details = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    node_details_read(&details, answers->node_details);
    strvec_split(&lines, answers->partitions, '\n');
    read_settings(answers->config, limits);
    for (int rank = RANK_DEFAULT; rank < RANK_CLOSED + (named != NULL); rank++) {
        for (size_t i = 0; i < lines.count; i++) {
            AUTO(partition_free)
            struct partition partition = {
                answers, lines.items[i], .name = slurm_read_field(lines.items[i], "PartitionName")};
            partition.is_named = partition.name && str_list_has(named, ',', partition.name);
            if (!partition.name || (named && !partition.is_named))
                continue;
            slurm_read_limits(answers, partition.line, &partition.limits);
            partition.rank = rank_of(&partition);
            if (partition.rank != rank)
                continue;
            if (!found.site.tier_count) /* most jobs go to the first */
                limits->queued_jobs = (uint32_t)MIN(
                    tighter(limits->queued_jobs, partition.limits.queued_jobs), INT32_MAX);
            if (!limits->source)
                limits->source = STEAL(partition.limits.source);
            add_partition(&found, &partition, &details);
        }
    }
    inventory_finish(&found, site);
}
