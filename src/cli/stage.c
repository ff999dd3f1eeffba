#include "cli/stage.h"

#include "cli/sites.h"
#include "engine/cluster.h"
#include "report/replace.h"
#include "settings/rules_file.h"
#include "settings/site_file.h"
#include "store/foreign.h"

bool stage_open(struct stage *stage, const struct campaigns *campaigns, size_t index,
                struct error *err)
{
    campaigns_spec(campaigns, index, false, &stage->spec);
    const struct setting *request = stage->spec.request;
    bool with_gpus = request[RESOURCE_GPUS].text || request[RESOURCE_VRAM].text ||
                     campaigns_adapts_to_gpu(campaigns, index);
    if (!sites_find(&stage->spec, with_gpus, &stage->site, err))
        return false;
    if (site_has_gpu(&stage->site)) {
        spec_free(&stage->spec);
        campaigns_spec(campaigns, index, true, &stage->spec);
    }
    return !stage->spec.rules || rules_file_read(stage->spec.rules, &stage->rules, err);
}

void stage_close(struct stage *stage)
{
    campaign_close(&stage->campaign);
    log_rules_free(&stage->rules);
    site_free(&stage->site);
    spec_free(&stage->spec);
}

struct campaign *stage_fresh_campaign(struct stage *stage)
{
    campaign_close(&stage->campaign);
    stage->campaign =
        (struct campaign){.spec = &stage->spec, .site = &stage->site, .rules = &stage->rules};
    if (stage->spec.on != ON_LOCAL)
        stage->campaign.reserve = cluster_reserve(&stage->spec);
    return &stage->campaign;
}

bool stage_plan(struct stage *stage, struct error *err)
{
    struct campaign *campaign = stage_fresh_campaign(stage);
    return campaign_list(campaign, err) && campaign_open(campaign, err) &&
           campaign_plan(campaign, err);
}

bool stage_foresee(struct stage *stage, bool *planned, struct error *err)
{
    AUTO(error_clear) struct error not_yet = {0};
    struct campaign *campaign = stage_fresh_campaign(stage);
    campaign->assume_upstream = true;
    *planned = campaign_list(campaign, &not_yet);
    if (!*planned && (stage->spec.table || stage->spec.vary.count))
        return true; /* even the names that its formulas may use are not known */
    if (!campaign_open(campaign, err))
        return false;
    *planned = *planned && campaign_plan(campaign, &not_yet);
    return true;
}

static bool check_files_by(const struct campaign *campaign, struct ledger *ledger,
                           struct error *err)
{
    size_t count = recipe_wants_out(campaign->recipe) ? campaign->plan.count : 0;
    AUTO(ptr_free) uint32_t *positions = xcalloc(count + 1, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[i] = campaign->plan.items[i].task;
    return replace_check_tables(ledger, campaign->spec->collect, err) &&
           foreign_check_folder(ledger, err) &&
           foreign_check_results(ledger, &campaign->tasks, positions, count, err);
}

/* Refuses a run that would replace a file which snug did not write. The journals are read again
 * first, since the file may be the work of a run that began after they were read. */
static bool check_files(const struct campaign *campaign, struct error *err)
{
    if (check_files_by(campaign, campaign->ledger, err))
        return true;
    error_clear(err);
    AUTO(ledger_free)
    struct ledger *ledger = ledger_open(campaign->spec->dir, campaign->spec->name, err);
    return ledger && check_files_by(campaign, ledger, err);
}

bool stage_check(const struct stage *stage, bool to_run, struct error *err)
{
    bool local = stage->spec.on == ON_LOCAL;
    AUTO(str_free) char *site_file = site_file_find(stage->spec.site);
    bool for_real = to_run || !site_file;
    return check_files(&stage->campaign, err) &&
           campaign_check(&stage->campaign, local && for_real, err) &&
           (!local || !to_run || !site_file || sites_check_gpus(&stage->campaign.plan, err)) &&
           (local || !for_real || cluster_check(&stage->campaign, err));
}
