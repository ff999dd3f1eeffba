#include <sys/resource.h>

#include "base/text.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "report/tables.h"

static void warn(const char *label, const char *text)
{
    AUTO(str_free) char *line = text_printable(text);
    fprintf(stderr, "%s: %s\n", label, line);
}

/* --split keeps two files open for each key. */
static void allow_many_open_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    if (!lookup_names(call, SCOPE_ALL, &names, err))
        return EXIT_REFUSED;
    allow_many_open_files();
    AUTO(merged_free) struct merged merged = {0};
    bool done = tables_merge(call->spec.dir, call->spec.name, call->flags.split, &merged, err);
    for (size_t i = 0; i < merged.warnings.count; i++)
        warn("warning", merged.warnings.items[i]);
    if (!done)
        return EXIT_CANNOT_GO_ON;
    if (merged.paths.count == 1)
        warn("note", "there is no table of results, since no run had --collect");
    for (size_t i = 0; i < merged.paths.count; i++) {
        AUTO(str_free) char *path = text_printable(merged.paths.items[i]);
        puts(path);
    }
    return EXIT_ALL_OK;
}

const struct subcommand command_merge = {
    .name = "merge",
    .rank = 60,
    .summary = "rebuild the tables of results and run_status.csv; safe at any time",
    .usage = "[OPTIONS]",
    .examples = "snug merge\n"
                "snug merge --name pores --split",
    .run = run,
};
