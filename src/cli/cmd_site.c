#include "cli/subcommand.h"
#include "plan/sites.h"
#include "scheduler/registry.h"
#include "scheduler/scheduler.h"
#include "settings/site_file.h"

/* Without --on, it is the scheduler if one answers, and else this machine. */
static bool describe(struct spec spec, struct site *site, struct error *err)
{
    AUTO(error_clear) struct error silent = {0};
    if (settings_find(&spec.given, "on"))
        return sites_describe(&spec, site, err);
    const struct scheduler_ops *found = scheduler_detect();
    AUTO(str_free) char *name = found ? str_dup(found->name) : ON_LOCAL;
    spec.on = name;
    if (spec.on == ON_LOCAL || spec.partition)
        return sites_describe(&spec, site, err);
    if (sites_describe(&spec, site, &silent))
        return true;
    error_hint(&silent, "what follows is this machine, not the cluster");
    error_print_as(&silent, "warning", stderr);
    site_free(site);
    spec.on = ON_LOCAL;
    return sites_describe(&spec, site, err);
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(site_free) struct site site = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!describe(call->spec, &site, err))
        return EXIT_REFUSED;
    /* No scheduler reports a card's memory: at best a site's own labels hint at it. */
    bool guessed[SITE_MAX_TIERS] = {false};
    for (size_t i = 0; i < site.tier_count; i++)
        guessed[i] = site.discovered && site.tiers[i].gpus > 0;
    site_file_write(&text, &site, guessed);
    fputs(strbuf_text(&text), stdout);
    return EXIT_ALL_OK;
}

const struct subcommand command_site = {
    .name = "site",
    .rank = 120,
    .summary = "describe the cluster's nodes, or this machine, as a site file",
    .usage = "[--on " SCHEDULER_CHOICES "] [--partition NAME]",
    .examples = "snug site\n"
                "snug site --on slurm --partition gpu > site.yaml",
    .run = run,
};
