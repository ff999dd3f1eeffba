/* The kinds that fill several fields. Their `field` is the spec itself. */
#include <signal.h>

#include "formula/units.h"
#include "scheduler/scheduler.h"
#include "settings/option.h"

#define SPEC(field) offsetof(struct spec, field)
#define BUDGET_KINDS "core-hours|gib-hours|gpu-hours|cost"

/* Cuts a copy of the text at the first separator. `rest` is NULL if there is none. */
static char *split_at(const char *text, char separator, const char **rest)
{
    const char *at = strchrnul(text, separator);
    *rest = *at ? at + 1 : NULL;
    return str_ndup(text, (size_t)(at - text));
}

/* For SCHEDULER/N the index stays 0 here: see settings/merge.h. */
static bool read_shard(const struct option_row *option, const struct setting *value, void *field,
                       struct error *err)
{
    (void)option;
    const char *rest = NULL;
    AUTO(str_free) char *first = split_at(value->text, '/', &rest);
    int64_t index = 0, count = 0;
    if (!rest || !str_to_int(rest, &count) || count < 1 || count > INT32_MAX ||
        !(scheduler_find(first) || str_to_int(first, &index))) {
        error_hint(err, "write I/N, as in 0/4, or inside an array job SCHEDULER/N, as in slurm/4");
        return error_set(err, "'%s' is not a shard", value->text);
    }
    if (index < 0 || index >= count) {
        error_hint(err, "shards count from 0, so the last is %d/%d", (int)count - 1, (int)count);
        return error_set(err, "there is no shard %s", value->text);
    }
    ((struct spec *)field)->shard = (struct shard){(uint32_t)index, (uint32_t)count};
    return true;
}

static bool read_collect(const struct option_row *option, const struct setting *value, void *field,
                         struct error *err)
{
    (void)option;
    struct spec *spec = field;
    const char *file = NULL;
    AUTO(str_free) char *format = split_at(value->text, ':', &file);
    int index = 0;
    if (!value_read_choice("none|json|csv|tsv", format, &index, err)) {
        if (!file && strchr(format, '.'))
            error_hint(err, "a file follows its format, as in json:%s", format);
        return false;
    }
    if (file && (!*file || index == COLLECT_NONE))
        return error_set(err, "'%s' is not FORMAT or FORMAT:FILE", value->text);
    spec->collect = (enum collect)index;
    str_set(&spec->collect_file, str_dup(file));
    return true;
}

static bool read_warn(const struct option_row *option, const struct setting *value, void *field,
                      struct error *err)
{
    (void)option;
    struct spec *spec = field;
    const char *time = NULL;
    AUTO(str_free) char *name = split_at(value->text, '@', &time);
    spec->warn_signal = 0;
    spec->warn_s = 0;
    if (str_equal(value->text, "none"))
        return true;
    if (!time) {
        error_hint(err, "USR1@5min sends SIGUSR1 five minutes before the time limit");
        return error_set(err, "'%s' is not SIGNAL@TIME", value->text);
    }
    if (!value_read_signal(name, &spec->warn_signal, err) || !units_time(time, &spec->warn_s, err))
        return false;
    if (spec->warn_signal == SIGKILL || spec->warn_signal == SIGSTOP)
        return error_set(err, "a task cannot catch '%s', so it cannot serve as a warning", name);
    return spec->warn_s > 0 || error_set(err, "'%s' leaves the task no time", value->text);
}

static bool read_pack(const struct option_row *option, const struct setting *value, void *field,
                      struct error *err)
{
    (void)option;
    struct spec *spec = field;
    int64_t whole = 0;
    spec->pack_tasks = spec->pack_s = 0;
    if (str_to_int(value->text, &whole))
        return value_read_whole(value->text, 1, INT32_MAX, &spec->pack_tasks, err);
    return units_time(value->text, &spec->pack_s, err);
}

static bool read_chunk(const struct option_row *option, const struct setting *value, void *field,
                       struct error *err)
{
    (void)option;
    struct piece_size *size = &((struct spec *)field)->chunk;
    int64_t whole = 0;
    *size = (struct piece_size){0};
    if (str_to_int(value->text, &whole))
        return value_read_whole(value->text, 1, (int64_t)UNITS_MAX, &size->records, err);
    if (units_size(value->text, &size->bytes, err))
        return true;
    error_hint(err, "give a number of records, such as 1000, or a size, such as 64M");
    return false;
}

static bool read_batch(const struct option_row *option, const struct setting *value, void *field,
                       struct error *err)
{
    (void)option;
    struct spec *spec = field;
    int64_t whole = 0;
    spec->batch_tasks = spec->batch_bytes = 0;
    if (str_to_int(value->text, &whole))
        return value_read_whole(value->text, 1, INT32_MAX, &spec->batch_tasks, err);
    if (units_size(value->text, &spec->batch_bytes, err))
        return true;
    error_hint(err, "give a number of inputs, such as 16, or a size, such as 500M");
    return false;
}

static bool read_allocation_part(const char *text, struct allocation_size *size, struct error *err)
{
    const char *amount = NULL;
    AUTO(str_free) char *key = split_at(text, '=', &amount);
    int64_t *const parts[] = {&size->cpus, &size->mem_bytes, &size->time_s, &size->gpus,
                              &size->nodes};
    int index = 0;
    if (!amount) {
        error_hint(err, "write the parts to fix, as in cpus=32,mem=128G,time=4h");
        return error_set(err, "'%s' is not PART=AMOUNT", text);
    }
    if (!value_read_choice("cpus|mem|time|gpus|nodes", str_trim(key), &index, err))
        return false;
    int64_t *part = parts[index];
    if (*part)
        return error_set(err, "'%s' is given twice", str_trim(key));
    if (part == &size->mem_bytes || part == &size->time_s)
        return (part == &size->time_s ? units_time : units_size)(amount, part, err) &&
               (*part > 0 || error_set(err, "'%s' leaves nothing for the tasks", text));
    return value_read_whole(amount, 1, 1000000, part, err);
}

static bool read_allocation(const struct option_row *option, const struct setting *value,
                            void *field, struct error *err)
{
    (void)option;
    struct allocation_size *size = &((struct spec *)field)->allocation;
    AUTO(strvec_free) struct strvec parts = {0};
    *size = (struct allocation_size){0};
    if (!str_equal(value->text, "none"))
        strvec_split(&parts, value->text, ',');
    for (size_t i = 0; i < parts.count; i++)
        if (!read_allocation_part(str_trim(parts.items[i]), size, err))
            return false;
    return true;
}

/* A NULL name stands for `--budget none`, which withdraws them all. */
static bool read_budget(const struct option_row *option, const struct setting *value, void *field,
                        struct error *err)
{
    (void)option;
    struct spending *budget = &((struct spec *)field)->caps.budget;
    if (!value->name) {
        *budget = (struct spending){{0}};
        return true;
    }
    int kind = choice_index("core_hours|gib_hours|gpu_hours", value->name);
    if (kind < 0 && !value_read_choice(BUDGET_KINDS, value->name, &kind, err))
        return false;
    budget->amount[kind] = 0;
    return str_equal(value->text, "none") ||
           value_read_amount(value->text, &budget->amount[kind], err);
}

static const struct field shard_parts[] = {
    {"index", STORAGE_INT, SPEC(shard.index), NULL},
    {"count", STORAGE_INT, SPEC(shard.count), NULL},
    {0},
};
static const struct field collect_parts[] = {
    {"format", STORAGE_INT, SPEC(collect), "none|json|csv|tsv"},
    {"file", STORAGE_TEXT, SPEC(collect_file), NULL},
    {0},
};
static const struct field warn_parts[] = {
    {"signal", STORAGE_INT, SPEC(warn_signal), NULL},
    {"time", STORAGE_INT64, SPEC(warn_s), NULL},
    {0},
};
static const struct field pack_parts[] = {
    {"tasks", STORAGE_INT64, SPEC(pack_tasks), NULL},
    {"time", STORAGE_INT64, SPEC(pack_s), NULL},
    {0},
};
static const struct field chunk_parts[] = {
    {"records", STORAGE_INT64, SPEC(chunk.records), NULL},
    {"bytes", STORAGE_INT64, SPEC(chunk.bytes), NULL},
    {0},
};
static const struct field batch_parts[] = {
    {"tasks", STORAGE_INT64, SPEC(batch_tasks), NULL},
    {"bytes", STORAGE_INT64, SPEC(batch_bytes), NULL},
    {0},
};
static const struct field allocation_parts[] = {
    {"cpus", STORAGE_INT64, SPEC(allocation.cpus), NULL},
    {"mem", STORAGE_INT64, SPEC(allocation.mem_bytes), NULL},
    {"time", STORAGE_INT64, SPEC(allocation.time_s), NULL},
    {"gpus", STORAGE_INT64, SPEC(allocation.gpus), NULL},
    {"nodes", STORAGE_INT64, SPEC(allocation.nodes), NULL},
    {0},
};
static const struct field budget_parts[] = {
    {"core-hours", STORAGE_DOUBLE, SPEC(caps.budget.amount[BUDGET_CORE_HOURS]), NULL},
    {"gib-hours", STORAGE_DOUBLE, SPEC(caps.budget.amount[BUDGET_GIB_HOURS]), NULL},
    {"gpu-hours", STORAGE_DOUBLE, SPEC(caps.budget.amount[BUDGET_GPU_HOURS]), NULL},
    {"cost", STORAGE_DOUBLE, SPEC(caps.budget.amount[BUDGET_COST]), NULL},
    {0},
};

const struct value_kind value_shard = {SHAPE_ONE, STORAGE_PARTS, read_shard, shard_parts};
const struct value_kind value_collect = {SHAPE_ONE, STORAGE_PARTS, read_collect, collect_parts};
const struct value_kind value_warn = {SHAPE_ONE, STORAGE_PARTS, read_warn, warn_parts};
const struct value_kind value_pack = {SHAPE_ONE, STORAGE_PARTS, read_pack, pack_parts};
const struct value_kind value_chunk = {SHAPE_ONE, STORAGE_PARTS, read_chunk, chunk_parts};
const struct value_kind value_batch = {SHAPE_ONE, STORAGE_PARTS, read_batch, batch_parts};
const struct value_kind value_allocation = {SHAPE_ONE, STORAGE_PARTS, read_allocation,
                                            allocation_parts};
const struct value_kind value_budget = {SHAPE_NAMED, STORAGE_PARTS, read_budget, budget_parts};
