#include "allocation/submission.h"

#include <ctype.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "scheduler/placement.h"

enum { NAME_LETTERS = 24 };

struct submission_draft {
    struct submit record;
    struct job_spec job;
    char *name, *log_stem;
    struct placement placement;
    struct strvec command, after;
};

/* Unique among all of the user's jobs, even if this run directory is deleted and made again. */
static char *unique_name(const char *campaign, uint32_t run_number, uint32_t first)
{
    double seed[] = {clock_wall_s(), clock_now_s(), getpid()};
    struct strbuf name = {0};
    for (size_t i = 0; campaign[i] && i < NAME_LETTERS; i++) /* first, since listings cut names */
        strbuf_putc(&name, isalnum((unsigned char)campaign[i]) || (i && campaign[i] == '-')
                               ? campaign[i]
                               : '_');
    strbuf_printf(&name, ".snug.%u.%u.%08x", run_number, first,
                  (uint32_t)XXH3_64bits(seed, sizeof seed));
    return strbuf_take(&name);
}

/* The words that agent/own_job.h reads back, less the index, which the job script appends. */
static void add_command(struct strvec *words, const struct submission_context *context,
                        const struct array_request *wanted, size_t tier, uint32_t first)
{
    strvec_push(words, context->staging->program);
    strvec_push(words, wanted->after ? "_round" : wanted->agents > 1 ? "_nodes" : "_job");
    strvec_push(words, context->spec->dir);
    strvec_push(words, context->spec->name);
    strvec_take(words, str_printf("%u", context->staging->run_number));
    strvec_take(words, str_printf("%u", context->run_number));
    strvec_take(words, str_printf("%zu", tier));
    strvec_take(words, str_printf("%u", first));
    if (wanted->agents > 1)
        strvec_take(words, str_printf("%u", wanted->agents));
}

struct submission_draft *submission_draft(const struct submission_context *context,
                                          const struct array_request *wanted, uint32_t first)
{
    struct submission_draft *draft = xcalloc(1, sizeof *draft);
    struct placement_query query = {.spec = context->spec,
                                    .site = context->site,
                                    .tiers = wanted->route.tiers,
                                    .tier_count = wanted->route.tier_count,
                                    .request = wanted->request,
                                    .may_shorten = wanted->after != NULL,
                                    .discovered = context->site->discovered,
                                    .inventory = context->inventory,
                                    .avoid = context->avoid,
                                    .turn = first};
    bool has_tier = context->spec->on != ON_LOCAL; /* else its nodes are the user's own job's */
    size_t tier = has_tier ? placement_make(&query, &draft->placement) : SITE_MAX_TIERS;
    draft->name = unique_name(context->spec->name, context->run_number, first);
    draft->log_stem = staging_log_stem(context->ledger, context->run_number, first);
    add_command(&draft->command, context, wanted, tier, first);
    struct request request = wanted->request;
    if (wanted->after) {
        strvec_extend(&draft->after, wanted->after);
        /* If it were too long for its partition, nobody would be left to see that. */
        request.time_s = MIN(request.time_s, draft->placement.least.time_s);
    }
    draft->record = (struct submit){.first = first,
                                    .count = wanted->count * MAX(wanted->agents, 1),
                                    .agents = wanted->agents > 1 ? wanted->agents : 0,
                                    .slots = wanted->slots,
                                    .is_fed = wanted->is_fed,
                                    .throttle = wanted->throttle,
                                    .name = draft->name,
                                    .on = context->on,
                                    .request = request,
                                    .tier = has_tier ? context->site->tiers[tier].name : NULL};
    draft->job = (struct job_spec){.name = draft->name,
                                   .count = wanted->count,
                                   .throttle = wanted->throttle,
                                   .request = request,
                                   .nodes = (int32_t)wanted->agents,
                                   .placement = &draft->placement,
                                   .spec = context->spec,
                                   .image = context->staging->image,
                                   .setup = context->staging->setup,
                                   .is_staged = true,
                                   .command = &draft->command,
                                   .cwd = context->staging->cwd,
                                   .log_stem = draft->log_stem,
                                   .is_coordinator = wanted->after != NULL,
                                   .after = &draft->after,
                                   .delay_s = wanted->delay_s};
    return draft;
}

void submission_draft_free(struct submission_draft **draft)
{
    if (!*draft)
        return;
    free((*draft)->name);
    free((*draft)->log_stem);
    placement_free(&(*draft)->placement);
    strvec_free(&(*draft)->command);
    strvec_free(&(*draft)->after);
    free(STEAL(*draft));
}

const struct submit *submission_record(const struct submission_draft *draft)
{
    return &draft->record;
}

const struct job_spec *submission_job_spec(const struct submission_draft *draft)
{
    return &draft->job;
}

int64_t submission_max_time_s(const struct site *site, const struct route *route)
{
    uint8_t first = route->tiers[0];
    int64_t min_s = 0;
    for (size_t i = 0; i < route->tier_count; i++) {
        int64_t max_s = site->tiers[route->tiers[i]].max_time_s;
        first = MIN(first, route->tiers[i]);
        min_s = max_s > 0 && (min_s == 0 || max_s < min_s) ? max_s : min_s;
    }
    return site->discovered ? site->tiers[first].max_time_s : min_s;
}

const struct tier *submission_tier(const struct site *site, const struct route *route)
{
    uint8_t first = route->tiers[0];
    for (size_t i = 0; site->discovered && i < route->tier_count; i++)
        first = MIN(first, route->tiers[i]);
    const uint8_t *at = route->tiers;
    while (!str_equal(site->tiers[*at].partition, site->tiers[first].partition))
        at++;
    return &site->tiers[*at];
}
