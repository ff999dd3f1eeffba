#include <unistd.h>

#include "base/clock.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "report/records.h"
#include "report/running.h"
#include "report/summary.h"
#include "report/terminal.h"

static bool any_live(const struct views *views)
{
    for (size_t i = 0; i < views->count; i++)
        if (view_activity(views->items[i].ledger).live)
            return true;
    return false;
}

/* The status with the running tasks, cut to the window, so that each frame covers the last. Those
 * get at least a third of it. */
static void add_frame(struct strbuf *frame, const struct views *views, struct terminal terminal)
{
    AUTO(strbuf_free) struct strbuf status = {0};
    AUTO(strbuf_free) struct strbuf table = {0};
    summary_add_status(&status, views, terminal.colour);
    size_t room = terminal.rows - 1,
           wanted = terminal_count_rows(status.data, terminal.columns) + 1;
    running_add_table(&table, views, terminal, MAX(room - MIN(wanted, room), room / 3));
    size_t table_rows = terminal_count_rows(strbuf_text(&table), terminal.columns);
    terminal_keep_rows(&status, terminal.columns, room - MIN(table_rows + !!table_rows, room));
    strbuf_printf(frame, "%s%s%s", status.data, table_rows ? "\n" : "", strbuf_text(&table));
}

/* Prints the status whenever it changes, until nothing runs. */
static bool watch(const struct invocation *call, struct views *views, struct error *err)
{
    AUTO(str_free) char *shown = NULL;
    for (bool live = any_live(views), was_live = live;;) {
        double began_s = clock_now_s();
        AUTO(strbuf_free) struct strbuf text = {0};
        struct terminal terminal = terminal_of(stdout);
        if (terminal.redraws && (live || was_live))
            add_frame(&text, views, terminal);
        else
            summary_add_status(&text, views, terminal.colour);
        if (!str_equal(shown, text.data)) {
            const char *clear = terminal.redraws ? "\033[H\033[J" : shown ? "\n" : "";
            if (printf("%s%s", clear, text.data) < 0 || fflush(stdout) != 0)
                return error_errno(err, "cannot write the status");
            str_set(&shown, strbuf_take(&text));
        }
        /* One more look after the end, since a following campaign takes a moment to begin. */
        if (!live && !was_live)
            return true;
        sleep(1 + (unsigned)(10 * (clock_now_s() - began_s)));
        if (!lookup_refresh(call, views, err))
            return false;
        was_live = live;
        live = any_live(views);
    }
}

static bool wait_for_end(const struct invocation *call, struct views *views, struct error *err)
{
    while (any_live(views)) {
        sleep(1);
        if (!lookup_refresh(call, views, err))
            return false;
    }
    return true;
}

static void print_records(const struct views *views, bool json)
{
    if (!json)
        records_write_csv_header(stdout);
    for (size_t i = 0; i < views->count; i++)
        (json ? records_write_json : records_write_csv)(&views->items[i], stdout);
}

static bool show(const struct invocation *call, struct error *err)
{
    const struct flags *flags = &call->flags;
    if (flags->json && flags->csv)
        return error_set(err, "--json and --csv exclude each other");
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return false;
    if (flags->json || flags->csv) {
        if (flags->watch && !wait_for_end(call, &views, err))
            return false;
        print_records(&views, flags->json);
        return true;
    }
    if (flags->watch)
        return watch(call, &views, err);
    AUTO(strbuf_free) struct strbuf text = {0};
    summary_add_status(&text, &views, terminal_of(stdout).colour);
    fputs(text.data, stdout);
    return true;
}

static int run(const struct invocation *call, struct error *err)
{
    return show(call, err) ? EXIT_ALL_OK : EXIT_REFUSED;
}

const struct subcommand command_status = {
    .name = "status",
    .rank = 30,
    .summary = "show progress, failures by cause, and the commands that fix them",
    .usage = "[OPTIONS]",
    .examples = "snug status\n"
                "snug status --watch\n"
                "snug status --name relax --json",
    .run = run,
};
