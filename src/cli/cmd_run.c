#include "cli/watch.h"

extern const struct subcommand command_plan;

static int run(const struct invocation *call, struct error *err)
{
    if (call->flags.dry_run)
        return command_plan.run(call, err);
    AUTO(campaigns_close) struct campaigns *campaigns = campaigns_open(call, err);
    struct presenter presenter = watch_presenter(call);
    return campaigns ? sequence_run(campaigns, &presenter, err) : EXIT_REFUSED;
}

const struct subcommand command_run = {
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
