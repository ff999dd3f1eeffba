#include "agent/binding.h"

#include <math.h>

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
                     const struct grant *grant, struct sizing *sizing, struct error *err)
{
    struct attempt_facts context = {def, attempt};
    bool has_gpu = grant && grant->total_bytes;
    struct sizer_query query = {.task = attempt->task,
                                .facts = &(struct facts){get_measure, get_probe, &context},
                                .request = &attempt->request,
                                .gpu_share_bytes = has_gpu ? grant->portion.bytes : 0,
                                .gpu_total_bytes = has_gpu ? grant->total_bytes : 0,
                                .predict_device = !has_gpu,
                                .shrunk = &attempt->shrunk};
    return sizer_evaluate(def->sizer, &query, sizing, err);
}

static void add_names(struct ticket *ticket, const struct sizing *sizing,
                      const struct pairs *upstream)
{
    for (size_t i = 0; i < sizing->value_count; i++) {
        const struct sized_value *value = &sizing->values[i];
        if (value->text)
            pairs_set(&ticket->names, value->name, value->text);
        if (value->text && value->is_number)
            pairs_set(&ticket->numbers, value->name, "");
    }
    for (size_t i = 0; i < upstream->count; i++)
        pairs_set(&ticket->names, upstream->items[i].name, upstream->items[i].value);
}

static void set_tier(struct ticket *ticket, const struct tier *tier, double hourly_cost)
{
    ticket->tier = tier->name;
    ticket->tier_price = tier->price;
    ticket->hourly_cost = hourly_cost;
}

/* The attempt may have got a larger GPU than the smallest that holds it, and a retry must start
 * from there. */
static void use_tier_of_gpu(struct ticket *ticket, const struct site *site,
                            const struct request *request)
{
    const struct tier *found = NULL;
    for (const struct tier *tier = site->tiers; tier < site->tiers + site->tier_count; tier++)
        if (tier->gpus >= request->gpus && tier->vram_bytes == ticket->grant.total_bytes &&
            (!found || str_equal(tier->name, ticket->tier)))
            found = tier;
    if (found)
        set_tier(ticket, found, route_price(found, request, (struct reserve){0}));
}

bool binding_make(struct ticket *ticket, const struct job_def *def,
                  const struct attempt_spec *attempt, bool retier, struct error *err)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    ticket->tier_price = ticket->hourly_cost = NAN;
    if (!evaluate(def, attempt, &ticket->grant, &sizing, err))
        return false;
    if (sizing.route.tier_count)
        set_tier(ticket, &def->site->tiers[sizing.route.tiers[0]], sizing.route.price);
    if (retier && ticket->grant.portion.cards)
        use_tier_of_gpu(ticket, def->site, &attempt->request);
    ticket->gpu_memory_bytes = sizing.gpu_memory_bytes;
    ticket->spill_fraction = sizing.spill_fraction;
    add_names(ticket, &sizing, &attempt->upstream);
    return true;
}

void binding_reprice(struct ticket *ticket, const struct job_def *def,
                     const struct attempt_spec *attempt)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    bool routed = evaluate(def, attempt, NULL, &sizing, &ignored) && sizing.route.tier_count;
    ticket->hourly_cost = routed ? sizing.route.price : NAN;
}
