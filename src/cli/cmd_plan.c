#include <errno.h>

#include "cli/announce.h"
#include "cli/file_check.h"
#include "cli/lint.h"
#include "cli/subcommand.h"
#include "coordinator/preview.h"
#include "coordinator/stage.h"
#include "learn/autosize.h"
#include "learn/learned.h"
#include "plan/planned_command.h"
#include "report/cost.h"
#include "report/plan.h"
#include "report/suggest.h"
#include "report/terminal.h"
#include "scheduler/registry.h"
#include "store/claim.h"
#include "store/journal.h"

static bool show_script(const struct plan *plan, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (plan->def->spec->on == ON_LOCAL) {
        error_hint(err, "add " SCHEDULER_FLAGS);
        return error_set(err, "--script shows a scheduler's job, and this run is local");
    }
    if (!preview_arrays(plan, &text, err))
        return false;
    fputs(strbuf_text(&text), stdout);
    return true;
}

static void show_commands(const struct plan *plan)
{
    enum { MAX_SHOWN = 3, MAX_BYTES = 2000 };
    for (size_t i = 0, shown = 0; i < MIN(plan->work.count, MAX_SHOWN); i++) {
        AUTO(str_free) char *command = planned_command(plan, &plan->work.items[i]);
        AUTO(strbuf_free) struct strbuf line = {0};
        if (!command)
            continue;
        terminal_add_cut(&line, command, MAX_BYTES);
        if (!shown++)
            printf("\n%s:\n", plan->work.count > MAX_SHOWN ? "the first commands" : "it would run");
        printf("  %s\n", line.data);
    }
}

static bool show(const struct plan *plan, const struct flags *flags, struct error *err)
{
    announce_plan(plan);
    if (flags->script)
        return show_script(plan, err);
    if (flags->json)
        return plan_print_json(plan, stdout, err);
    struct spending spent = cost_spent(plan->ledger, plan->def->spec->shard);
    if (!plan_print(plan, &spent, stdout, err))
        return false;
    AUTO(samples_free) struct samples samples = {0};
    autosize_samples(plan, &samples);
    learned_print(&samples, "", stdout);
    show_commands(plan);
    return true;
}

static bool plan_stage(struct stage *stage, struct foresight *earlier, const struct flags *flags,
                       bool *shown, struct error *err)
{
    bool planned = true;
    bool foresees = stage->spec.after.count && !stage->spec.gather.count;
    if (!foresees && !stage_plan(stage, err)) {
        if (!stage->spec.gather.count || stage->plan->def->gather || err->code != ENOENT)
            return false;
        error_clear(err); /* there is nothing to gather yet */
        foresees = true;
    }
    if (foresees && !stage_foresee(stage, earlier, &planned, err))
        return false;
    foresight_add(earlier, stage->plan);
    if (!planned) {
        fprintf(stderr, "%s: is planned once '%s' has ended, since its inputs do not exist yet\n",
                stage->spec.name, stage->spec.after.items[0]);
        return true;
    }
    if (*shown && !flags->json)
        putchar('\n');
    fflush(stdout); /* so that in one log, a campaign's messages follow the plan before it */
    *shown = true;
    fact_cache_load(stage->plan->def->fact_cache);
    return lint_check(stage->plan, err) && show(stage->plan, flags, err) &&
           file_check(stage->plan, err) && stage_check(stage, false, err) &&
           claim_check_free(stage->plan->ledger, stage->spec.shard, err);
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(campaigns_close) struct campaigns *campaigns = campaigns_open(call, err);
    if (!campaigns)
        return EXIT_REFUSED;
    int status = EXIT_ALL_OK;
    bool shown = false;
    AUTO(foresight_free) struct foresight earlier = {0};
    for (size_t i = 0; i < campaigns_count(campaigns); i++) {
        AUTO(stage_close) struct stage stage = {0};
        AUTO(error_clear) struct error refusal = {0};
        if (stage_open(&stage, campaigns, i, &refusal) &&
            plan_stage(&stage, &earlier, &call->flags, &shown, &refusal))
            continue;
        if (stage_refusal_status(&stage) != EXIT_REFUSED)
            return stage_refusal_status(&stage);
        fflush(stdout);
        suggest_in_hint(stage.spec.dir, stage.spec.name, &refusal);
        error_print(&refusal, stderr);
        status = EXIT_REFUSED;
    }
    return status;
}

const struct subcommand command_plan = {
    .name = "plan",
    .rank = 20,
    .summary = "a dry run: show the commands, their requests and cost, and what cannot fit",
    .usage = "[OPTIONS] [INPUT...] -- COMMAND... [::: WORD...]\n"
             "[OPTIONS] [-f FILE] [NAME...]",
    .examples = "snug plan seqs/ --mem 'clamp(size*3 + 2G, 4G, 32G)' --time 1h -- align {}\n"
                "snug plan -f snug.yaml --site site.yaml --json\n"
                "snug plan seqs/ --on slurm --mem 4G --time 1h --script -- align {}",
    .run = run,
};
