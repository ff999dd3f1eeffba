#include "cli/sequence.h"

extern const struct command command_plan;

static bool check_all(const struct campaigns *campaigns, struct stage *stages, struct error *err)
{
    for (size_t i = 0; i < campaigns_count(campaigns); i++) {
        bool planned = false;
        if (!stage_open(&stages[i], campaigns, i, err))
            return false;
        if (!sequence_defers(stages, i) ? !sequence_make_ready(&stages[i], err)
                                        : !stage_foresee(&stages[i], &planned, err))
            return false;
        if (planned && !stage_check(&stages[i], true, err))
            return false;
    }
    return true;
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
        check_all(campaigns, stages, err) ? sequence_run(stages, count, call, err) : EXIT_REFUSED;
    for (size_t i = 0; i < count; i++) {
        if (stages[i].plan.signal)
            status = EXIT_SIGNAL_BASE + stages[i].plan.signal;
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
    .examples = "snug run 'data/*.csv' -- gzip -k {}\n"
                "snug run 'cifs/**/*.cif' --mem 2G --max-mem 32G --time 30min -- analyse {}\n"
                "snug run seqs/ --mem 'size*3 + 2G' -- 'align {} > {out}/aln.fa'\n"
                "snug run --table cells.csv --on slurm --max-mem 32G --time 4h -- simulate {seed}\n"
                "snug run -k -- echo {} ::: a b c",
    .run = run,
};
