#include "agent/binding.h"

#include <math.h>

#include "command/member_words.h"
#include "os/file.h"

/* Measures are taken on this host, and probes are answered from the spec. */
struct attempt_facts {
    const struct job_def *def;
    const struct attempt_spec *attempt;
};

static bool get_measure(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct facts *own = &((const struct attempt_facts *)context)->def->facts;
    return own->measure(own->context, path, what, value, err);
}

static bool get_probe(void *context, const struct task *task, const char *name, const char **text,
                      struct error *err)
{
    *text = pairs_get(&((const struct attempt_facts *)context)->attempt->probes, name);
    return *text || error_set(err, "the probe '%s' failed for '%s'", name, task->id);
}

static bool evaluate(const struct job_def *def, const struct attempt_spec *attempt,
                     const struct gpu_assignment *assigned, struct sizing *sizing,
                     struct error *err)
{
    struct attempt_facts context = {def, attempt};
    bool has_gpu = assigned && assigned->total_bytes;
    struct sizer_query query = {.task = attempt->task,
                                .facts = &(struct facts){get_measure, get_probe, &context},
                                .request = &attempt->request,
                                .gpu_share_bytes = has_gpu ? assigned->share.bytes : 0,
                                .gpu_total_bytes = has_gpu ? assigned->total_bytes : 0,
                                .predict_device = !has_gpu,
                                .shrunk = &attempt->shrunk};
    return sizer_evaluate(def->sizer, &query, sizing, err);
}

static void add_names(struct binding *binding, const struct sizing *sizing,
                      const struct pairs *upstream, struct pairs *names)
{
    for (size_t i = 0; i < sizing->value_count; i++) {
        const struct sized_value *value = &sizing->values[i];
        if (value->text)
            pairs_set(names, value->name, value->text);
        if (value->text && value->is_number)
            pairs_set(&binding->numbers, value->name, "");
    }
    for (size_t i = 0; i < upstream->count; i++)
        pairs_set(names, upstream->items[i].name, upstream->items[i].value);
}

/* The attempt may have got a larger GPU than the smallest that holds it, and a retry must start
 * from there. */
static void use_tier_of_gpu(struct binding *binding)
{
    const struct site *site = binding->def->site;
    const struct request *request = &binding->attempt->request;
    const struct tier *found = NULL;
    for (const struct tier *tier = site->tiers; tier < site->tiers + site->tier_count; tier++)
        if (tier->gpus >= request->gpus && tier->vram_bytes == binding->assigned.total_bytes &&
            (!found || tier == binding->tier))
            found = tier;
    if (!found)
        return;
    binding->tier = found;
    binding->hourly_cost = route_price(found, request, (struct reserve){0});
}

/* Evaluates the lets of one member of a batch, with the batch's request and GPUs. */
static bool name_member(struct binding *binding, const struct member *member, struct pairs *names,
                        struct error *err)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    struct attempt_spec own = *binding->attempt;
    own.task = member->task;
    own.probes = member->probes;
    if (sizer_names(binding->def->sizer)->count &&
        !evaluate(binding->def, &own, &binding->assigned, &sizing, err))
        return false;
    add_names(binding, &sizing, &member->upstream, names);
    return true;
}

static bool bind_members(struct binding *binding, struct error *err)
{
    const struct attempt_spec *attempt = binding->attempt;
    binding->members = xcalloc(attempt->members.count, sizeof *binding->members);
    binding->batch_count = attempt->batch.count;
    binding->member_names = xcalloc(attempt->batch.count + 1, sizeof *binding->member_names);
    for (size_t i = 0; i < attempt->members.count; i++) {
        const struct member *member = &attempt->members.items[i];
        bool in_batch = i < attempt->batch.count;
        binding->members[i] = (struct template_member){
            member->task, in_batch ? &binding->member_names[i] : &member->upstream};
        if (in_batch && !name_member(binding, member, &binding->member_names[i], err))
            return false;
    }
    AUTO(str_free) char *path = outputs_members_path(&binding->place);
    struct command_values values = binding_values(binding);
    return member_words_add_names(binding->def->command, &values.template, path, &binding->names,
                                  err);
}

bool binding_make(struct binding *binding, const struct ledger *ledger, bool retier,
                  struct error *err)
{
    const struct job_def *def = binding->def;
    const struct attempt_spec *attempt = binding->attempt;
    AUTO(sizing_free) struct sizing sizing = {0};
    if (!evaluate(def, attempt, &binding->assigned, &sizing, err))
        return false;
    binding->tier = sizing.route.tier_count ? &def->site->tiers[sizing.route.tiers[0]] : NULL;
    binding->hourly_cost = binding->tier ? sizing.route.price : NAN;
    /* After a refusal, a job is on another tier than its tasks' route. */
    if (def->job_tier && !memchr(sizing.route.tiers, (int)(def->job_tier - def->site->tiers),
                                 sizing.route.tier_count)) {
        binding->tier = def->job_tier;
        binding->hourly_cost = route_price(def->job_tier, &attempt->request, def->reserve);
    }
    if (retier && binding->assigned.share.gpus)
        use_tier_of_gpu(binding);
    binding->gpu_memory_bytes = sizing.gpu_memory_bytes;
    binding->spill_fraction = sizing.spill_fraction;
    add_names(binding, &sizing, &attempt->upstream, &binding->names);
    binding->place = outputs_place(ledger, attempt->task->id, attempt->n);
    /* Absolute, so that it still holds after a `cd` in the command. */
    AUTO(str_free)
    char *out = command_wants_out(def->command) ? outputs_out_path(&binding->place) : NULL;
    binding->out = out ? path_absolute(out) : NULL;
    return !attempt->members.count || bind_members(binding, err);
}

bool binding_write_piece(struct binding *binding, struct error *err)
{
    AUTO(piece_reader_free)
    struct piece_reader *reader = piece_reader_new(piece_spool_dir(binding->def->spool));
    binding->files = piece_files_new();
    binding->seen = piece_files_add(binding->files, reader, binding->attempt->task, err);
    for (size_t i = 0; binding->seen && i < binding->attempt->batch.count; i++) {
        struct template_member *member = &binding->members[i];
        member->task =
            i ? piece_files_add(binding->files, reader, member->task, err) : binding->seen;
        if (!member->task)
            return false;
    }
    return binding->seen && binding_write_members(binding, err);
}

bool binding_write_members(const struct binding *binding, struct error *err)
{
    const struct command *command = binding->def->command;
    if (!command_adds_name(command, "members") || !command_mentions(command, "members"))
        return true;
    AUTO(strbuf_free) struct strbuf text = {0};
    struct command_values values = binding_values(binding);
    member_words_add_list(binding->def->spec, &values.template, &text);
    return outputs_write_members(&binding->place, &text, err);
}

void binding_free(struct binding *binding)
{
    piece_files_free(binding->files);
    gpu_assignment_free(&binding->assigned);
    place_free(&binding->place);
    for (size_t i = 0; i < binding->batch_count; i++)
        pairs_free(&binding->member_names[i]);
    free(binding->member_names);
    free(binding->members);
    free(binding->out);
    free(binding->checkpoint);
    pairs_free(&binding->names);
    pairs_free(&binding->numbers);
}

void binding_reprice(struct binding *binding)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    bool routed = evaluate(binding->def, binding->attempt, NULL, &sizing, &ignored) &&
                  sizing.route.tier_count;
    binding->hourly_cost = routed ? sizing.route.price : NAN;
}

struct command_values binding_values(const struct binding *binding)
{
    const struct attempt_spec *attempt = binding->attempt;
    return (struct command_values){
        .template = {.task = binding->seen ?: attempt->task,
                     .attempt = attempt->n,
                     .out = binding->out,
                     .checkpoint = binding->checkpoint,
                     .request = attempt->request,
                     .names = &binding->names,
                     .members = binding->members,
                     .member_count = attempt->members.count},
        .numbers = &binding->numbers,
        .assigned = &binding->assigned,
        .gpu_memory_bytes = binding->gpu_memory_bytes,
        .spill_fraction = binding->spill_fraction,
        .mem_ceiling_bytes = attempt->ceiling.mem_bytes,
    };
}
