/* Formulas, through a sizer. The input's lines are mem, the lets a and b, a requirement, vram,
 * the spill margin, a cell and a probe's output. */
#include <math.h>

#include "fuzz.h"
#include "policy/size.h"

enum { MEM, LET_A, LET_B, REQUIRE, VRAM, SPILL, CELL, PROBE, LINE_COUNT };

static bool measure(void *context, const char *path, struct measure what, double *value,
                    struct error *err)
{
    (void)context;
    *value = 1000.0 * (double)strlen(path) * what.kind + 4096;
    return *path != 'x' || error_set(err, "no such file");
}

static bool probe(void *context, const struct task *task, const char *name, const char **text,
                  struct error *err)
{
    (void)task, (void)name, (void)err;
    *text = context;
    return true;
}

static void give(struct setting *setting, const char *text)
{
    if (*text)
        *setting = (struct setting){.text = str_dup(text), .where = str_dup("here")};
}

static void fill_spec(struct spec *spec, char *const *lines)
{
    spec_init(spec);
    str_set(&spec->name, str_dup("fuzz"));
    give(&spec->request[RESOURCE_MEM], lines[MEM]);
    give(&spec->request[RESOURCE_VRAM], lines[VRAM]);
    give(&spec->spill, lines[SPILL]);
    settings_set(&spec->lets, "a", *lines[LET_A] ? lines[LET_A] : "1", "here");
    settings_set(&spec->lets, "b", *lines[LET_B] ? lines[LET_B] : "2G", "here");
    settings_set(&spec->probes, "p", "true", "here");
    if (*lines[REQUIRE])
        settings_set(&spec->require, NULL, lines[REQUIRE], "here");
}

static void try_task(const struct sizer *sizer, struct worklist *plan, const struct facts *facts)
{
    AUTO(error_clear) struct error err = {0};
    struct sizer_query query = {.task = plan->tasks->items, .facts = facts};
    if (!sizer_plan(sizer, &query, plan->items, &err)) {
        ensure_explained(&err);
        return;
    }
    AUTO(sizing_free) struct sizing sizing = {0};
    query = sizer_query_of(plan, plan->items, facts);
    ENSURE(sizer_evaluate(sizer, &query, &sizing, &err));
    ENSURE(request_equal(&sizing.request, &plan->items->request));
    ENSURE(sizing.request.mem_bytes >= 0 && sizing.request.mem_bytes % (1 << 20) == 0);
    ENSURE(plan->items->feasible == !sizing.reason);
    if (sizing.reason) {
        sizer_refuse(sizer, plan, facts, &err);
        ensure_explained(&err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(str_free) char *text = str_ndup(size ? (const char *)data : "", size);
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, text, '\n');
    while (lines.count < LINE_COUNT)
        strvec_push(&lines, "");
    AUTO(spec_free) struct spec spec = {0};
    fill_spec(&spec, lines.items);

    struct tier tier = {.name = "t",
                        .cpus = 8,
                        .gpus = 1,
                        .mem_bytes = 1L << 36,
                        .vram_bytes = 1L << 33,
                        .price = NAN};
    struct site site = {.tiers = &tier, .tier_count = 1};
    struct task task = {.id = "in", .input = "in", .cells = (const char *[]){lines.items[CELL]}};
    struct tasklist tasks = {.items = &task, .count = 1, .columns = {(char *[]){"c"}, 1}};
    struct worklist plan = {.spec = &spec,
                            .tasks = &tasks,
                            .site = &site,
                            .items = &(struct planned){.task = 0},
                            .count = 1};

    AUTO(error_clear) struct error err = {0};
    struct sizer *sizer = sizer_open(
        &(struct sizer_setup){.spec = &spec, .columns = &tasks.columns, .site = &site}, &err);
    if (sizer)
        try_task(sizer, &plan, &(struct facts){measure, probe, lines.items[PROBE]});
    else
        ensure_explained(&err);
    sizer_close(sizer);
    return 0;
}
