#include "coordinator/stage.h"

#include <unistd.h>

#include "allocation/cluster_choice.h"
#include "allocation/provision.h"
#include "allocation/staging.h"
#include "learn/autosize.h"
#include "model/exit_status.h"
#include "os/fs_check.h"
#include "plan/gather_check.h"
#include "plan/sites.h"
#include "plan/visible.h"
#include "policy/pack.h"
#include "settings/rules_file.h"
#include "settings/setup_script.h"
#include "settings/site_file.h"

/* The environment that snug started with, while a stage's own stands in its place. */
static struct strvec original_environment;

static void replace_environment(const struct strvec *variables)
{
    clearenv();
    for (size_t i = 0; i < variables->count; i++) {
        const char *variable = variables->items[i], *equals = strchr(variable, '=');
        AUTO(str_free) char *name = equals ? str_ndup(variable, (size_t)(equals - variable)) : NULL;
        if (name)
            setenv(name, equals + 1, 1);
    }
}

static void restore_environment(void)
{
    if (original_environment.count)
        replace_environment(&original_environment);
    strvec_free(&original_environment);
}

bool stage_enter(struct stage *stage, struct error *err)
{
    restore_environment();
    if (!stage->spec.setup || stage->spec.on != ON_LOCAL)
        return true;
    if (!stage->environment.count && !setup_script_run(stage->spec.setup, &stage->environment, err))
        return false;
    for (char **variable = environ; variable && *variable; variable++)
        strvec_push(&original_environment, *variable);
    replace_environment(&stage->environment);
    return true;
}

bool stage_open(struct stage *stage, const struct campaigns *campaigns, size_t index,
                struct error *err)
{
    restore_environment();
    campaigns_spec(campaigns, index, false, &stage->spec);
    const struct setting *request = stage->spec.request;
    bool with_gpus = request[RESOURCE_GPUS].text || request[RESOURCE_VRAM].text ||
                     campaigns_adapts_to_gpu(campaigns, index);
    cluster_choice_make(&stage->spec);
    if (!sites_find(&stage->spec, with_gpus, &stage->site, err))
        return false;
    if (site_has_gpu(&stage->site)) {
        spec_free(&stage->spec);
        campaigns_spec(campaigns, index, true, &stage->spec);
        cluster_choice_make(&stage->spec);
    }
    return !stage->spec.rules || rules_file_read(stage->spec.rules, &stage->rules, err);
}

void stage_close(struct stage *stage)
{
    planner_free(&stage->planner);
    stage->plan = NULL;
    log_rules_free(&stage->rules);
    site_free(&stage->site);
    spec_free(&stage->spec);
    strvec_free(&stage->environment);
    strvec_free(&stage->later);
}

static struct job_builder *start_planner(struct stage *stage, const struct site *site,
                                         bool assume_upstream)
{
    struct job_setup setup = {&stage->spec, site, &stage->rules, pack_reserve(stage->spec.on),
                              .will_run = stage->will_run};
    planner_free(&stage->planner);
    stage->planner = planner_new(&setup, assume_upstream);
    stage->plan = planner_plan(stage->planner);
    return planner_builder(stage->planner);
}

struct tasklist *stage_fresh_plan(struct stage *stage, const struct site *site)
{
    return job_builder_tasks(start_planner(stage, site, false));
}

int stage_refusal_status(const struct stage *stage)
{
    int signal = stage->signal ?: stage->plan ? stage->plan->signal : 0;
    return signal ? EXIT_SIGNAL_BASE + signal : EXIT_REFUSED;
}

bool stage_plan(struct stage *stage, struct error *err)
{
    struct job_builder *builder = start_planner(stage, &stage->site, false);
    if (!stage_enter(stage, err) || !job_builder_list(builder, err) ||
        !planner_open(stage->planner, err))
        return false;
    /* That answer says which members belong, and not that the older result will do. */
    stage->spec.keep_results &= !stage->plan->kept_unlisted;
    return autosize_make_plan(stage->planner, err);
}

bool stage_foresee(struct stage *stage, const struct foresight *earlier, bool *planned,
                   struct error *err)
{
    AUTO(error_clear) struct error not_yet = {0};
    struct job_builder *builder = start_planner(stage, &stage->site, true);
    *planned = false;
    if (stage->spec.gather.count && !gather_check_early(&stage->spec, err))
        return false;
    if (!stage_enter(stage, &not_yet))
        return true; /* an earlier campaign may make what --setup loads */
    if (stage->spec.gather.count)
        return foresight_check_gather(earlier, builder, err);
    *planned = job_builder_list(builder, &not_yet);
    if (!*planned && (stage->spec.table || stage->spec.vary.count))
        return true; /* even the names that its formulas may use are not known */
    if (!planner_open(stage->planner, err))
        return false;
    *planned = *planned && autosize_make_plan(stage->planner, &not_yet);
    return true;
}

bool stage_check(const struct stage *stage, bool to_run, struct error *err)
{
    bool local = stage->spec.on == ON_LOCAL;
    AUTO(str_free) char *site_file = site_file_find(stage->spec.site);
    bool for_real = to_run || !site_file;
    return plan_check(stage->plan, local && for_real, err) &&
           (local || provision_check(&stage->spec, stage->plan->def->site,
                                     stage->plan->def->reserve, err)) &&
           (!to_run || fs_check(stage->spec.dir, !local || stage->spec.shard.count > 1, err)) &&
           (!local || !to_run || !site_file || sites_check_gpus(&stage->plan->work, err)) &&
           (local || !for_real ||
            (staging_check(&stage->spec, err) && visible_check(stage->plan, err))) &&
           (!to_run || cluster_choice_check(&stage->spec, stage->plan->ledger, err));
}
