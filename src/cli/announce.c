#include "cli/announce.h"

#include <errno.h>
#include <unistd.h>

#include "base/show.h"
#include "base/text.h"
#include "cli/lint.h"
#include "input/table.h"
#include "plan/upstream.h"
#include "report/plan.h"
#include "scheduler/scheduler.h"
#include "store/outputs.h"

PRINTF(1, 2) static void say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    AUTO(str_free) char *printable = text_printable(text);
    fprintf(stderr, "%s\n", printable);
}

static void add_count(struct strvec *parts, size_t count, const char *what)
{
    if (count)
        strvec_take(parts, str_printf("%s %s", show_count((int64_t)count).text, what));
}

static void announce_skipped(const struct plan *plan)
{
    const struct skipped *skipped = &plan->work.skipped;
    AUTO(strvec_free) struct strvec parts = {0};
    add_count(&parts, skipped->ok, "already ok");
    add_count(&parts, skipped->failed, "that failed before (--retry-failed runs them again)");
    add_count(&parts, skipped->waiting, "waiting for an earlier campaign");
    if (plan->def->spec->on == ON_LOCAL && plan->ledger->job_count)
        add_count(&parts, skipped->under_way,
                  "given to a cluster's jobs ('snug cancel' takes them back)");
    add_count(&parts, skipped->not_selected, "left out by --only");
    add_count(&parts, skipped->other_shards, "in other shards");
    if (plan->def->spec->infeasible == INFEASIBLE_SKIP)
        add_count(&parts, plan->work.infeasible_count, "infeasible");
    AUTO(str_free) char *list = strvec_join(&parts, ", ");
    if (parts.count)
        say("%s: skipped %s", plan->def->spec->name, list);
}

static void announce_changes(const struct plan *plan)
{
    int64_t changed = 0, older_ok = 0, older_failed = 0, other_command = 0;
    for (size_t i = 0; i < plan->def->tasks.count; i++) {
        enum choice choice = plan->choices[i];
        changed += choice == CHOICE_RUN_CHANGED;
        if (choice != CHOICE_KEEP_OK && choice != CHOICE_KEEP_FAILED)
            continue;
        const struct attempt *last = ledger_find(plan->ledger, plan->def->tasks.items[i].id)->last;
        if (last && choice == CHOICE_KEEP_OK &&
            last->origin->command_hash != plan->def->command_hash)
            other_command++;
        else if (last && last->origin->program_hash != plan->def->program_hash)
            ++*(choice == CHOICE_KEEP_OK ? &older_ok : &older_failed);
    }
    const char *name = plan->def->spec->name;
    if (changed)
        say("%s: %s input%s changed, and will run again (--keep-results would keep the results)",
            name, show_count(changed).text, plural(changed));
    if (other_command)
        say("%s: %s result%s came from an earlier command; --rerun redoes all", name,
            show_count(other_command).text, plural(other_command));
    if (older_ok)
        say("%s: %s result%s came from an older version of the program; --rerun redoes all", name,
            show_count(older_ok).text, plural(older_ok));
    if (older_failed)
        say("%s: %s failure%s came from an older version of the program; --retry-failed redoes "
            "the failures",
            name, show_count(older_failed).text, plural(older_failed));
}

static void announce_kept_larger(const struct plan *plan)
{
    const struct worklist *work = &plan->work;
    if (!plan->def->spec->retry_failed || plan->forced)
        return;
    int64_t count = 0;
    for (const struct planned *item = work->items; item < work->items + work->count; item++)
        count += item->resumed && plan->choices[item->task] == CHOICE_RUN;
    if (count)
        say("%s: %s task%s will go on from a larger, earlier request; --rerun starts afresh, and "
            "--only picks which",
            work->spec->name, show_count(count).text, plural(count));
}

static void announce_stale(const struct plan *plan)
{
    int64_t count = 0;
    const char *stage = NULL, *example = NULL;
    for (size_t i = 0; plan->upstream && i < plan->def->tasks.count; i++) {
        const char *id = plan->def->tasks.items[i].id;
        const char *redone =
            plan->choices[i] != CHOICE_KEEP_OK
                ? NULL
                : upstream_redone_since(plan->upstream, id, ledger_find(plan->ledger, id)->last);
        if (redone && !count++) {
            stage = redone;
            example = id;
        }
    }
    if (count)
        say("%s: %s result%s ('%s'%s) came from a result of '%s' that was since redone; --rerun "
            "redoes all, or with --only some",
            plan->def->spec->name, show_count(count).text, plural(count), example,
            count > 1 ? ", ..." : "", stage);
}

/* Warns of ok tasks whose results are gone. It checks a sample, since a million look-ups would hold
 * up the start. */
static void announce_removed(const struct plan *plan)
{
    enum { MAX_LOOKS = 1000 };
    for (size_t i = 0; i < plan->def->tasks.count; i += 1 + plan->def->tasks.count / MAX_LOOKS) {
        const char *id = plan->def->tasks.items[i].id;
        if (plan->choices[i] != CHOICE_KEEP_OK || !ledger_find(plan->ledger, id)->last->has_out)
            continue;
        AUTO(str_free) char *path = outputs_result_path(plan->ledger, id);
        if (access(path, F_OK) == 0 || errno != ENOENT)
            continue;
        say("%s: '%s' is gone, but its task still counts as ok; --rerun makes results again, and "
            "--only picks which",
            plan->def->spec->name, path);
        return;
    }
}

void announce_plan(const struct plan *plan)
{
    AUTO(strvec_free) struct strvec warnings = {0};
    command_warnings(plan->def->command, &warnings);
    lint_command_line(plan, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        say("warning: %s", warnings.items[i]);
    const char *column = NULL, *cell = table_find_decimal_comma(&plan->def->tasks, &column);
    if (cell)
        say("warning: '%s' in the column '%s' stays as it is; a comma marks decimals only in a "
            "table that semicolons separate",
            cell, column);
    for (size_t i = 0; i < plan->ledger->warning_count; i++)
        error_print_as(&plan->ledger->warnings[i], "warning", stderr);
    if (plan->def->spec->warn_signal && plan->work.count && !plan->work.items[0].request.time_s)
        say("warning: --warn sends its signal before the time limit, and there is none: add "
            "--time");
    plan_warn_lowered(&plan->work, stderr);
    announce_skipped(plan);
    announce_changes(plan);
    announce_kept_larger(plan);
    announce_stale(plan);
    announce_removed(plan);
}

void announce_start(const struct plan *plan)
{
    const char *on = plan->def->spec->on;
    AUTO(str_free) char *place = on ? str_printf(" on %s", scheduler_title(on)) : str_dup("");
    AUTO(str_free) char *settings = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&settings, &length);
    if (!stream)
        abort();
    plan_print_settings(&plan->work, plan->def->sizer, stream);
    fclose(stream);
    int64_t count = (int64_t)(plan->work.count - (plan->def->spec->infeasible == INFEASIBLE_SKIP
                                                      ? plan->work.infeasible_count
                                                      : 0));
    if (!length && plan->def->spec->on == ON_LOCAL)
        return;
    say("%s: %s task%s to run%s", plan->def->spec->name, show_count(count).text, plural(count),
        place);
    fputs(settings, stderr);
}
