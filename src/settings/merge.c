#include "settings/merge.h"

#include "model/task.h"
#include "scheduler/registry.h"
#include "scheduler/scheduler.h"
#include "settings/name.h"

static bool read_array_index(const struct scheduler_ops *source, const char *text,
                             struct shard *shard, struct error *err)
{
    const char *value = getenv(source->index_variables[0]);
    if (!value && source->index_variables[1])
        value = getenv(source->index_variables[1]);
    int64_t index = 0;
    if (value && str_to_int(value, &index) && index >= 0) {
        shard->index = (uint32_t)(index % shard->count);
        return true;
    }
    error_hint(err, "run this inside an array job (%s%u), or name a shard, as in 0/%u",
               source->array_example, shard->count - 1, shard->count);
    if (value)
        return error_set(err, "%s is '%s', not an array index", source->index_variables[0], value);
    return error_set(err, "shard %s needs %s, which is not set", text, source->index_variables[0]);
}

static bool resolve_shard(struct spec *spec, struct error *err)
{
    const struct setting *shard = settings_find(&spec->given, "shard");
    AUTO(str_free) char *first = shard ? str_ndup(shard->text, strcspn(shard->text, "/")) : NULL;
    const struct scheduler_ops *source = scheduler_find(first);
    return !shard || !source || read_array_index(source, shard->text, &spec->shard, err);
}

static bool has_inputs(const struct spec *spec)
{
    return spec->inputs.count || spec->has_words || spec->words.count || spec->lists.count ||
           spec->table || spec->vary.count || spec->id || piece_size_is_set(spec->chunk);
}

static bool check_together(const struct spec *spec, struct error *err)
{
    bool gathers = spec->gather.count, batches = spec_has_batches(spec);
    bool has_worker = spec->worker || spec->python;
    const struct {
        bool broken;
        const char *key, *what, *hint;
    } rules[] = {
        {spec->id && !task_id_is_template(spec->id) && !spec->table, "id",
         "--id picks a column, but there is no table",
         "add --table FILE, or give a template, as in --id '{/.}'"},
        {spec->table_columns && !spec->table && !piece_size_is_set(spec->chunk), "table_columns",
         "--table-columns names columns, but there is no table", "add --table FILE"},
        {spec->collect_columns && spec->collect != COLLECT_CSV && spec->collect != COLLECT_TSV,
         "collect_columns", "--collect-columns names columns, but no table is collected",
         "add --collect csv or --collect tsv"},
        {spec->checkpoint_check && !spec->checkpoint.count, "checkpoint_check",
         "--checkpoint-check has no checkpoints to check", "add --checkpoint GLOB"},
        {spec->detach && spec->on == ON_LOCAL, "detach", "--detach needs a scheduler",
         "add " SCHEDULER_FLAGS "; on this machine, run snug under nohup or tmux"},
        {spec->jobs == 0 && spec->on != ON_LOCAL, "jobs",
         "-j 0 runs tasks on this terminal, not on a cluster",
         "add --on local to debug here, or give -j a number above 0"},
        {spec->by && !gathers && !batches, "by", "--by has nothing to group",
         "add --batch N, or --gather NAME"},
        {spec->by && !strchr(spec->by, '{'), "by", "--by takes a template, with a placeholder",
         "put the name in braces, as in --by '{patient}'"},
        {spec->partial && !gathers, "partial", "--partial has nothing to gather",
         "add --gather NAME"},
        {gathers && has_inputs(spec), "gather", "--gather takes no inputs of its own",
         "leave out the inputs, --table, --vary, --id and --chunk; --by makes several tasks"},
        {gathers && batches, "batch", "--gather and --batch cannot be combined",
         "--by makes several tasks of a gather"},
        {gathers && spec->probes.count, "gather",
         "--probe looks at an input, and --gather has none",
         "in a formula, size is that of all the members' results"},
        {gathers && has_worker, "gather", "--gather needs a command, not a worker or a function",
         "call a script, as in: -- python3 summary.py {members}"},
        {batches && has_worker, "batch", "--batch cannot be combined with --worker or --python",
         "leave out --batch: a worker already serves many tasks after one start"},
        {batches && spec->checkpoint.count, "batch", "--batch cannot be combined with --checkpoint",
         "leave out one of them: a checkpoint would not fit a batch that is halved"},
        {strvec_has(&spec->after, spec->name), "name", "a campaign cannot come after itself",
         "--after and --gather take the name of another campaign"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if (!rules[i].broken)
            continue;
        const struct setting *given = settings_find(&spec->given, rules[i].key);
        if (given && !str_starts(given->where, "--"))
            error_where(err, "%s", given->where);
        error_hint(err, "%s", rules[i].hint);
        return error_set(err, "%s", rules[i].what);
    }
    return scheduler_check_args(spec, err);
}

bool merge_layers(const struct layer *const *layers, size_t count, struct spec *spec,
                  struct error *err)
{
    spec_init(spec);
    for (size_t i = 0; i < count; i++) {
        const struct layer_entry *gather = layers[i] ? layer_find(layers[i], "gather") : NULL;
        if (gather && !str_starts(gather->value.where, "--"))
            spec_drop_inputs(spec); /* those of a file's defaults are for its other campaigns */
        if (layers[i] && !layer_apply(layers[i], spec, err))
            return false;
    }
    for (size_t i = 0; i < spec->gather.count; i++)
        if (!strvec_has(&spec->after, spec->gather.items[i]))
            strvec_push(&spec->after, spec->gather.items[i]);
    if (!spec->name)
        spec->name = name_default(spec);
    if ((spec->worker || spec->python) && !settings_find(&spec->given, "collect"))
        spec->collect = COLLECT_JSON;
    if (spec->on != ON_LOCAL && settings_find(&spec->given, "jobs"))
        spec->caps.jobs = MAX(spec->jobs, 0);
    return resolve_shard(spec, err) && check_together(spec, err);
}
