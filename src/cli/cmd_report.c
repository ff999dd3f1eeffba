#include <sys/stat.h>

#include "base/text.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "os/atomic_file.h"
#include "os/file.h"
#include "report/html.h"
#include "report/replace.h"

/* Writes the page to a pipe or a device that the user named, which must not be replaced. */
static bool write_in_place(const struct views *views, const char *path, struct error *err)
{
    AUTO(stream_close) FILE *stream = fopen(path, "we");
    if (stream)
        html_write(views, stream);
    return (stream && fflush(stream) == 0 && !ferror(stream)) ||
           error_errno(err, "cannot write '%s'", path);
}

static bool replace(const struct views *views, const char *path, struct error *err)
{
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!atomic_file_open(&output, path, err))
        return false;
    html_write(views, output.stream);
    return atomic_file_commit(&output, err);
}

static int run(const struct invocation *call, struct error *err)
{
    const char *given = call->flags.output;
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return EXIT_REFUSED;
    if (str_equal(given, "-")) {
        html_write(&views, stdout);
        return EXIT_ALL_OK;
    }
    AUTO(str_free) char *path = given ? str_dup(given) : path_join(call->spec.dir, "report.html");
    struct stat st;
    bool special = given && lstat(given, &st) == 0 && !S_ISREG(st.st_mode);
    if (!(given ? replace_check_named : replace_check)(path, DERIVED_REPORT, err)) {
        error_hint(err, "move it away, or name another file with -o");
        return EXIT_REFUSED;
    }
    if (!(special ? write_in_place : replace)(&views, path, err)) {
        error_hint(err, "name another file with -o");
        return EXIT_CANNOT_GO_ON;
    }
    AUTO(str_free) char *shown = text_printable(path);
    if (!special)
        puts(shown);
    return EXIT_ALL_OK;
}

const struct subcommand command_report = {
    .name = "report",
    .rank = 70,
    .summary = "write one HTML page: failures, cost, plots and a table of tasks",
    .usage = "[OPTIONS]",
    .examples = "snug report\n"
                "snug report --name relax -o relax.html",
    .run = run,
};
