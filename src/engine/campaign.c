#include "engine/campaign.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/show.h"
#include "engine/identity.h"
#include "engine/oracle.h"
#include "engine/upstream.h"
#include "input/list.h"
#include "input/table.h"
#include "policy/budget.h"
#include "runner/program.h"

static const char measures_cache[] = "measures.cache", probes_cache[] = "probes.cache";

static char *cache_path(const struct campaign *campaign, const char *name)
{
    return str_printf("%s/%s/%s", campaign->spec->dir, campaign->spec->name, name);
}

static bool get_measure(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct campaign *campaign = context;
    return measurer_get(campaign->measurer, path, what, value, err);
}

static bool get_probe(void *context, const struct task *task, const char *name, const char **text,
                      struct error *err)
{
    const struct campaign *campaign = context;
    return prober_get(campaign->prober, task, name, text, err);
}

static bool open_facts(struct campaign *campaign, struct error *err)
{
    size_t count = 0;
    const struct measure *wanted = sizer_measures(campaign->sizer, &count);
    campaign->facts = (struct facts){get_measure, get_probe, campaign};
    campaign->measurer = measurer_new(&campaign->tasks);
    for (size_t i = 0; i < count; i++)
        if (!measurer_want(campaign->measurer, wanted[i], err))
            return false;
    campaign->prober = prober_open(campaign->spec, &campaign->tasks, err);
    return campaign->prober != NULL;
}

void campaign_recall(struct campaign *campaign)
{
    if (campaign->recalled)
        return;
    AUTO(str_free) char *measures = cache_path(campaign, measures_cache);
    AUTO(str_free) char *probes = cache_path(campaign, probes_cache);
    measurer_load(campaign->measurer, measures);
    prober_load(campaign->prober, probes);
    campaign->recalled = true;
}

void campaign_remember(struct campaign *campaign)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *measures = cache_path(campaign, measures_cache);
    AUTO(str_free) char *probes = cache_path(campaign, probes_cache);
    measurer_save(campaign->measurer, measures, &ignored);
    prober_save(campaign->prober, probes, &ignored);
}

static struct recipe *compile_recipe(const struct campaign *campaign, struct error *err)
{
    AUTO(strvec_free) struct strvec from_input = {0};
    sizer_names_from_input(campaign->sizer, &from_input);
    return recipe_compile(campaign->spec, &campaign->tasks, sizer_names(campaign->sizer),
                          &from_input, err);
}

bool campaign_compile(struct campaign *campaign, struct error *err)
{
    const struct spec *spec = campaign->spec;
    campaign->tasks.run_dir = spec->dir;
    struct sizer_setup setup = {spec, &campaign->tasks.columns, campaign->site, campaign->caps,
                                campaign->reserve};
    if (!(campaign->sizer = sizer_open(&setup, err)) ||
        !(campaign->recipe = compile_recipe(campaign, err)) ||
        !(campaign->diagnoser = diagnoser_new(campaign->rules, err)) ||
        !(campaign->upstream = upstream_open(spec, campaign->recipe, err)) ||
        !open_facts(campaign, err))
        return false;
    identity_take(campaign);
    return true;
}

/* A debugger needs the terminal, also when a pipe brought the inputs. */
static void regain_terminal(void)
{
    AUTO(fd_close) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0)
        dup2(terminal, STDIN_FILENO);
}

bool campaign_list(struct campaign *campaign, struct error *err)
{
    const struct spec *spec = campaign->spec;
    if (!list_tasks(spec, ledger_owns, &campaign->tasks, err))
        return false;
    if (spec->jobs == 0 && list_reads_stdin(spec))
        regain_terminal();
    return list_check_only(spec, &campaign->tasks, err);
}

bool campaign_open(struct campaign *campaign, struct error *err)
{
    const struct spec *spec = campaign->spec;
    AUTO(oracle_close) struct job_oracle oracle = oracle_of_schedulers();
    struct ledger *ledger = campaign->ledger = ledger_open(spec->dir, spec->name, err);
    if (!ledger)
        return false;
    if (spec->on == ON_LOCAL) /* a cluster's controller asks about all its jobs at once */
        ledger_judge(ledger, &oracle);
    campaign->caps = caps_merge(&spec->caps, ledger->latest ? &ledger->latest->caps : NULL);
    if (!campaign_compile(campaign, err))
        return false;
    AUTO(strvec_free) struct strvec strays = {0};
    recipe_strays(campaign->recipe, &strays);
    return table_check_header(&campaign->tasks, &strays, err) &&
           recipe_check_braces(campaign->recipe, err) && identity_check(campaign, err);
}

void campaign_close(struct campaign *campaign)
{
    campaign_drop_plan(campaign);
    free(campaign->choices);
    pairs_free(&campaign->identity);
    prober_close(campaign->prober);
    measurer_free(&campaign->measurer);
    upstream_close(campaign->upstream);
    diagnoser_free(&campaign->diagnoser);
    recipe_free(campaign->recipe);
    sizer_close(campaign->sizer);
    ledger_close(campaign->ledger);
    tasklist_free(&campaign->tasks);
    *campaign = (struct campaign){0};
}

/* A site file may describe larger nodes than the one that we are on. */
static bool check_fits_here(const struct campaign *campaign, const struct planned *item,
                            int64_t total_bytes, struct error *err)
{
    if (item->request.mem_bytes <= total_bytes || campaign->spec->infeasible == INFEASIBLE_RUN)
        return true;
    error_note(err, "it fits a tier of %s, but this run is local", campaign->site->source);
    error_note(err, "nothing was started");
    error_hint(err, "add --on slurm or --on pbs, lower --mem, or try anyway with --infeasible run");
    return error_set(err, "'%s' asks for %s of memory, and there are %s here",
                     campaign->tasks.items[item->task].id, show_bytes(item->request.mem_bytes).text,
                     show_bytes(total_bytes).text);
}

static bool check_budget(const struct campaign *campaign, const struct planned *item,
                         struct error *err)
{
    AUTO(sizing_free) struct sizing sizing = {.route.price = NAN};
    struct sizer_query query = sizer_query_of(&campaign->plan, item, &campaign->facts);
    if (campaign->caps.budget.amount[BUDGET_COST] > 0 &&
        !sizer_evaluate(campaign->sizer, &query, &sizing, err))
        return false;
    return budget_check(&campaign->caps, &item->request, sizing.route.price, err);
}

bool campaign_check(const struct campaign *campaign, bool here, struct error *err)
{
    const struct spec *spec = campaign->spec;
    const struct plan *plan = &campaign->plan;
    if (plan->infeasible_count && spec->infeasible == INFEASIBLE_REFUSE) {
        sizer_refuse(campaign->sizer, plan, &campaign->facts, err);
        return false;
    }
    int64_t total_bytes = here && plan->count ? runner_capacity().total_bytes : INT64_MAX;
    for (size_t i = 0; i < plan->count; i++) {
        const struct planned *item = &plan->items[i];
        if (i && item->feasible == item[-1].feasible &&
            request_equal(&item->request, &item[-1].request))
            continue;
        if (!recipe_check_request(campaign->recipe, &item->request, err) ||
            (item->feasible && !(check_fits_here(campaign, item, total_bytes, err) &&
                                 check_budget(campaign, item, err))))
            return false;
    }
    return !here || !plan->count || program_check(spec, recipe_program(campaign->recipe), err);
}
