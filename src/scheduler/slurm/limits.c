/* Works out the limits that Slurm's accounting puts on one job of this user in one partition.
 *
 * For each kind of limit, the first level that sets it decides, even if a later one is tighter:
 * the partition's QOS, the job's QOS, the association (resource_limits.html and acct_policy.c,
 * 22.05 to 26.05). sbatch --test-only cannot stand in for this: unless a QOS has DenyOnLimit, it
 * passes a job that then waits for ever. */
#include "base/show.h"
#include "scheduler/parse.h"
#include "scheduler/slurm/slurm.h"

/* The columns of SLURM_QOS_FIELDS. */
enum {
    NAME,
    FLAGS,
    MAX_WALL,
    MAX_TRES,
    MAX_TRES_PER_NODE,
    GROUP_TRES,
    MAX_SUBMIT,
    GROUP_SUBMIT,
    MAX_TRES_PER_USER,
    MAX_TRES_PER_ACCOUNT,
    MIN_TRES,
    MAX_SUBMIT_PER_ACCOUNT,
    QOS_COLUMNS,
};
/* Where those of SLURM_ASSOCIATION_FIELDS differ. */
enum { PARTITION = FLAGS, DEFAULT_QOS = GROUP_SUBMIT + 1, ALLOWED_QOS, ASSOCIATION_COLUMNS };

enum { ASSOCIATION = 2, LEVELS };

/* The rows of the two QOS and the association, in the order that they count. Any may be empty. */
struct levels {
    struct strvec rows[LEVELS];
};

static void levels_free(struct levels *levels)
{
    for (size_t i = 0; i < LEVELS; i++)
        strvec_free(&levels->rows[i]);
}

/* Splits the first line with `count` fields whose first is `name`, and whose second is `second`
 * unless that is NULL. Slurm's names have no letter case. */
static bool find_row(const char *text, size_t count, const char *name, const char *second,
                     struct strvec *row)
{
    AUTO(str_free) char *copy = str_dup(text);
    for (char *rest = copy, *line; name && (line = strsep(&rest, "\n"));) {
        strvec_split(row, line, '|');
        if (row->count == count && strcasecmp(row->items[NAME], name) == 0 &&
            (!second || strcasecmp(row->items[1], second) == 0))
            return true;
        strvec_free(row);
    }
    return false;
}

static bool has_flag(const struct strvec *qos, const char *flag)
{
    return qos->count && str_list_has(qos->items[FLAGS], ',', flag);
}

/* The QOS that a job gets: the user's choice, the default, the only one allowed, or "normal". */
static const char *job_qos(const struct slurm_answers *answers, const struct strvec *association)
{
    if (answers->chosen_qos || !association->count)
        return answers->chosen_qos;
    const char *usual = association->items[DEFAULT_QOS], *allowed = association->items[ALLOWED_QOS];
    return *usual ? usual : *allowed && !strchr(allowed, ',') ? allowed : "normal";
}

/* The amount of `key` in a list such as cpu=4,mem=2G; with no key, the whole cell. -1 if unset. */
static int64_t read_cell(const char *cell, int column, const char *key)
{
    if (!key)
        return column == MAX_WALL ? parse_duration_s(cell) : parse_number(cell);
    const char *value = list_value(cell, key);
    return str_equal(key, "mem") ? parse_size_bytes(value, MIB) : parse_number(value);
}

/* The limit of the first level that sets it, or -1. That level becomes *source, if there is none.
 */
static int64_t first_set(const struct levels *levels, int column, const char *key, char **source)
{
    for (size_t i = 0; i < LEVELS; i++) {
        const struct strvec *row = &levels->rows[i];
        /* A Relative QOS counts in percent of the cluster, which its refusals will tell. */
        if (!row->count ||
            (i == ASSOCIATION ? column > GROUP_SUBMIT : key && has_flag(row, "Relative")))
            continue;
        int64_t limit = read_cell(row->items[column], column, key);
        if (limit >= 0 && source && !*source)
            *source = str_printf("%s '%s'", i == ASSOCIATION ? "account" : "QOS", row->items[NAME]);
        if (limit >= 0)
            return limit;
    }
    return -1;
}

static int64_t min_of_set(int64_t a, int64_t b)
{
    return a < 0 || (b >= 0 && b < a) ? b : a;
}

/* A job that alone exceeds a user's or a group's total never starts either. */
static int64_t max_for_a_job(const struct levels *levels, const char *key, char **source)
{
    static const int columns[] = {MAX_TRES, MAX_TRES_PER_NODE, GROUP_TRES, MAX_TRES_PER_USER,
                                  MAX_TRES_PER_ACCOUNT};
    int64_t most = -1;
    for (size_t i = 0; i < ARRAY_LEN(columns); i++)
        most = min_of_set(most, first_set(levels, columns[i], key, source));
    return most;
}

static int32_t min_count(const struct levels *levels, const char *key)
{
    return (int32_t)MIN(MAX(first_set(levels, MIN_TRES, key, NULL), 0), INT32_MAX);
}

static void read_amounts(const struct levels *levels, struct slurm_limits *limits)
{
    limits->time_s = first_set(levels, MAX_WALL, NULL, &limits->source);
    limits->mem_bytes = max_for_a_job(levels, "mem", &limits->source);
    limits->cpus = max_for_a_job(levels, "cpu", &limits->source);
    limits->gpus = max_for_a_job(levels, "gres/gpu", &limits->source);
    limits->least = (struct request){.mem_bytes = MAX(first_set(levels, MIN_TRES, "mem", NULL), 0),
                                     .cpus = min_count(levels, "cpu"),
                                     .gpus = min_count(levels, "gres/gpu")};
    limits->min_nodes = min_count(levels, "node");
    limits->queued_jobs =
        min_of_set(first_set(levels, MAX_SUBMIT, NULL, NULL),
                   min_of_set(first_set(levels, GROUP_SUBMIT, NULL, NULL),
                              first_set(levels, MAX_SUBMIT_PER_ACCOUNT, NULL, NULL)));
}

void slurm_read_limits(const struct slurm_answers *answers, const char *partition_line,
                       struct slurm_limits *limits)
{
    AUTO(levels_free) struct levels levels = {0};
    AUTO(strvec_free) struct strvec own = {0}, any = {0};
    AUTO(str_free) char *partition = slurm_read_field(partition_line, "PartitionName");
    AUTO(str_free) char *partition_qos = slurm_read_field(partition_line, "QoS");
    AUTO(str_free) char *enforced = slurm_read_setting(answers->config, "AccountingStorageEnforce");
    const char *rows = answers->associations, *account = answers->account;
    struct strvec *association = &levels.rows[ASSOCIATION];
    /* An association for this partition outranks the account's general one. */
    if (!partition || !find_row(rows, ASSOCIATION_COLUMNS, account, partition, association))
        find_row(rows, ASSOCIATION_COLUMNS, account, "", association);
    const char *qos = job_qos(answers, association);
    find_row(answers->qos, QOS_COLUMNS, qos, NULL, &own);
    *limits = (struct slurm_limits){
        .qos = str_dup(qos),
        .lacks_association =
            !association->count && find_row(rows, ASSOCIATION_COLUMNS, account, NULL, &any),
        .lifts_time = has_flag(&own, "PartitionTimeLimit"),
        .lifts_min_nodes = has_flag(&own, "PartitionMinNodes"),
    };
    bool own_first = has_flag(&own, "OverPartQOS");
    strvec_extend(&levels.rows[!own_first], &own);
    find_row(answers->qos, QOS_COLUMNS, partition_qos, NULL, &levels.rows[own_first]);
    read_amounts(str_list_has(enforced, ',', "limits") ? &levels : &(struct levels){0}, limits);
}

void slurm_limits_free(struct slurm_limits *limits)
{
    str_set(&limits->qos, NULL);
    str_set(&limits->source, NULL);
}
