#include <unistd.h>

#include "cli/stage.h"
#include "cli/watch.h"
#include "engine/upstream.h"

extern const struct command command_plan;

static bool wait_for_upstream(const struct spec *spec, struct error *err)
{
    for (unsigned round = 0;; round++) {
        const char *live = NULL;
        if (!upstream_find_live(spec, &live, err))
            return false;
        if (!live)
            return true;
        if (round == 0)
            fprintf(stderr, "%s: waiting for '%s' to end\n", spec->name, live);
        sleep(MIN(1 + round / 10, 30));
    }
}

static bool make_ready(struct stage *stage, struct error *err)
{
    return wait_for_upstream(&stage->spec, err) && stage_plan(stage, err) &&
           stage_check(stage, true, err);
}

/* One that may follow an earlier campaign of this call is planned again when its turn comes. */
static bool is_deferred(const struct stage *stages, size_t index)
{
    return index > 0 && stages[index].spec.after.count;
}

static bool check_all(const struct campaigns *campaigns, struct stage *stages, struct error *err)
{
    for (size_t i = 0; i < campaigns_count(campaigns); i++) {
        bool planned = false;
        if (!stage_open(&stages[i], campaigns, i, err))
            return false;
        if (!is_deferred(stages, i) ? !make_ready(&stages[i], err)
                                    : !stage_foresee(&stages[i], &planned, err))
            return false;
        if (planned && !stage_check(&stages[i], true, err))
            return false;
    }
    return true;
}

static int run_all(struct stage *stages, size_t count, const struct invocation *call,
                   struct error *err)
{
    int worst = EXIT_ALL_OK;
    bool go_on = true;
    for (size_t i = 0; i < count && go_on; i++) {
        int status = EXIT_REFUSED;
        go_on = !is_deferred(stages, i) || make_ready(&stages[i], err);
        if (go_on)
            status = watch_campaign(&stages[i].campaign, call, &go_on, err);
        if (status == EXIT_REFUSED && i > 0)
            status = EXIT_SOME_FAILED; /* that status promises that nothing was started */
        worst = MAX(worst, status);
        campaign_close(&stages[i].campaign);
    }
    return worst;
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->flags.dry_run)
        return command_plan.run(call, err);
    AUTO(campaigns_close) struct campaigns *campaigns = campaigns_open(call, err);
    if (!campaigns)
        return EXIT_REFUSED;
    size_t count = campaigns_count(campaigns);
    AUTO(ptr_free) struct stage *stages = xcalloc(count, sizeof *stages);
    int status =
        check_all(campaigns, stages, err) ? run_all(stages, count, call, err) : EXIT_REFUSED;
    for (size_t i = 0; i < count; i++) {
        if (stages[i].campaign.signal)
            status = EXIT_SIGNAL_BASE + stages[i].campaign.signal;
        stage_close(&stages[i]);
    }
    return status;
}

const struct command command_run = {
    .name = "run",
    .rank = 10,
    .summary = "run a command for each input; the same command line resumes",
    .usage = "[OPTIONS] [INPUT...] -- COMMAND... [::: WORD...]\n"
             "[OPTIONS] [-f FILE] [NAME...]",
    .examples = "snug run data/ -- gzip -k {}\n"
                "snug run 'cifs/**/*.cif' --mem 2G --max-mem 32G --time 30min -- analyse {}\n"
                "snug run seqs/ --mem 'size*3 + 2G' -- 'align {} > {out}/aln.fa'\n"
                "snug run --table cells.csv --on slurm --max-mem 32G --time 4h -- simulate {seed}\n"
                "snug run -k -- echo {} ::: a b c",
    .run = run,
};
