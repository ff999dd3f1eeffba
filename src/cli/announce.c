#include "cli/announce.h"

#include "base/show.h"
#include "base/text.h"
#include "cli/lint.h"
#include "input/table.h"
#include "report/plan.h"
#include "report/suggest.h"
#include "scheduler/scheduler.h"

void announce_line(const char *format, ...)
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
    add_count(&parts, skipped->failed - skipped->ran_short,
              "that failed before ('snug resume --retry-failed' runs them again)");
    add_count(&parts, skipped->ran_short, "that ran out of memory or time before");
    add_count(&parts, skipped->stale, "stale");
    add_count(&parts, skipped->withdrawn, "withdrawn in an earlier campaign");
    add_count(&parts, skipped->waiting, "waiting for an earlier campaign");
    if (plan->def->spec->on == ON_LOCAL && ledger_job_count(plan->ledger))
        add_count(&parts, skipped->under_way,
                  "given to a cluster's jobs ('snug cancel' takes them back)");
    add_count(&parts, skipped->not_selected, "left out by --only");
    add_count(&parts, skipped->other_shards, "in other shards");
    if (plan->def->spec->infeasible == INFEASIBLE_SKIP)
        add_count(&parts, plan->work.infeasible_count, "infeasible");
    AUTO(str_free) char *bare = strvec_join(&parts, ", ");
    AUTO(str_free) char *list = suggest_in_text(plan->ledger, bare);
    if (parts.count)
        announce_line("%s: skipped %s", plan->def->spec->name, list);
}

/* The first few changes by name, each with its count of tasks. */
static void announce_redone(const struct plan *plan)
{
    enum { MAX_NAMED = 3 };
    const char *named[MAX_NAMED] = {0};
    int64_t counts[MAX_NAMED + 1] = {0}, total = 0;
    bool any_result = false; /* a failed task is redone too, and has none to keep */
    for (size_t i = 0; plan->work.changes && i < plan->def->tasks.count; i++) {
        const char *change = plan->work.changes[i];
        size_t at = 0;
        while (at < MAX_NAMED && named[at] && !str_equal(named[at], change))
            at++;
        if (change && at < MAX_NAMED)
            named[at] = change;
        counts[at] += change != NULL;
        total += change != NULL;
        any_result |=
            change && history_succeeded(ledger_find(plan->ledger, plan->def->tasks.items[i].id));
    }
    if (total)
        announce_line("%s: %s task%s will run again%s", plan->def->spec->name,
                      show_count(total).text, plural(total),
                      any_result ? " (--keep-results would keep the earlier results)" : "");
    for (size_t i = 0; i <= MAX_NAMED && counts[i]; i++)
        announce_line("  %s (%s task%s)", i < MAX_NAMED ? named[i] : "other changes",
                      show_count(counts[i]).text, plural(counts[i]));
}

static void announce_added_to(const struct plan *plan)
{
    int64_t count = (int64_t)plan->added_to.count;
    if (count)
        announce_line(
            "%s: %s result%s to redo ('%s'%s) had files added or edited, and will be kept in "
            "%s/attempts/",
            plan->def->spec->name, show_count(count).text, plural(count), plan->added_to.items[0],
            count > 1 ? ", ..." : "", rundir_root(ledger_rundir(plan->ledger)));
}

static void announce_unlisted(const struct plan *plan)
{
    const char *name = plan->def->spec->name;
    int64_t withdrawn = (int64_t)plan->withdrawals.count, unlisted = 0;
    for (size_t i = 0; i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        unlisted += (history->status == STATUS_OK || history->status == STATUS_STALE) &&
                    !tasklist_find(&plan->def->tasks, history->id);
    }
    if (withdrawn)
        announce_line("%s: %s task%s withdrawn ('%s'%s: %s)", name, show_count(withdrawn).text,
                      withdrawn == 1 ? " is" : "s are", plan->withdrawals.items[0],
                      withdrawn > 1 ? ", ..." : "",
                      ledger_find(plan->ledger, plan->withdrawals.items[0])->note
                          ?: "once its job has ended");
    if (unlisted)
        announce_line(
            "%s: %s earlier task%s no longer listed, and still in the tables; --withdraw-unlisted "
            "takes %s out",
            name, show_count(unlisted).text, unlisted == 1 ? " is" : "s are",
            unlisted == 1 ? "it" : "them");
}

static void announce_changes(const struct plan *plan)
{
    int64_t older_ok = 0, older_failed = 0, other_command = 0;
    for (size_t i = 0; i < plan->def->tasks.count; i++) {
        enum choice choice = plan->choices[i];
        if (choice != CHOICE_KEEP_OK && choice != CHOICE_KEEP_FAILED)
            continue;
        const struct history *history = ledger_find(plan->ledger, plan->def->tasks.items[i].id);
        const struct attempt *last = history->status == STATUS_STALE ? NULL : history->last;
        if (last && choice == CHOICE_KEEP_OK &&
            last->origin->command_hash != plan->def->command_hash)
            other_command++;
        else if (last && last->origin->installed_hash &&
                 last->origin->installed_hash != plan->def->installed_hash)
            ++*(choice == CHOICE_KEEP_OK ? &older_ok : &older_failed);
    }
    const char *name = plan->def->spec->name;
    if (other_command)
        announce_line("%s: %s result%s came from an earlier command; --rerun redoes all", name,
                      show_count(other_command).text, plural(other_command));
    if (older_ok)
        announce_line(
            "%s: %s result%s came from an older version of the program; --rerun redoes all", name,
            show_count(older_ok).text, plural(older_ok));
    if (older_failed)
        announce_line(
            "%s: %s failure%s came from an older version of the program; --retry-failed redoes "
            "the failures",
            name, show_count(older_failed).text, plural(older_failed));
}

static void announce_kept_larger(const struct plan *plan)
{
    const struct worklist *work = &plan->work;
    if (!plan->def->spec->retry_failed || plan->orders)
        return;
    int64_t count = 0;
    for (const struct planned *item = work->items; item < work->items + work->count; item++)
        count += item->resumed && plan->choices[item->task] == CHOICE_RUN;
    if (count)
        announce_line("%s: %s task%s will go on from a larger, earlier request; add --rerun to "
                      "start from the first request, and --only to choose the tasks",
                      work->spec->name, show_count(count).text, plural(count));
}

static void announce_members(const struct plan *plan)
{
    enum { MAX_SHOWN = 3 };
    const struct job_def *def = plan->def;
    for (size_t i = 0, shown = 0; i < def->tasks.count && shown < MAX_SHOWN; i++) {
        if (plan->choices[i] != CHOICE_WAIT)
            continue;
        AUTO(str_free) char *why = plan_hindrance(plan, def->tasks.items[i].id);
        announce_line("  '%s': %s", def->tasks.items[i].id, why ?: "waits");
        shown++;
    }
    int64_t left_out = def->spec->partial ? (int64_t)gather_left_out(def->gather) : 0;
    if (left_out)
        announce_line("%s: --partial leaves out %s member%s that %s not ok", def->spec->name,
                      show_count(left_out).text, plural(left_out), left_out == 1 ? "is" : "are");
}

void announce_plan(const struct plan *plan)
{
    AUTO(strvec_free) struct strvec warnings = {0};
    command_warnings(plan->def->command, &warnings);
    lint_command_line(plan, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        announce_line("warning: %s", warnings.items[i]);
    const char *column = NULL, *cell = table_find_decimal_comma(&plan->def->tasks, &column);
    if (cell)
        announce_line(
            "warning: '%s' in the column '%s' stays as it is; a comma marks decimals only in a "
            "table that semicolons separate",
            cell, column);
    for (size_t i = 0; i < ledger_warning_count(plan->ledger); i++)
        error_print_as(ledger_warning_at(plan->ledger, i), "warning", stderr);
    if (plan->def->spec->warn_signal && plan->work.count && !plan->work.items[0].request.time_s)
        announce_line(
            "warning: --warn sends its signal before the time limit, and there is none: add "
            "--time");
    plan_warn_lowered(&plan->work, stderr);
    announce_skipped(plan);
    if (plan->def->gather)
        announce_members(plan);
    announce_redone(plan);
    announce_added_to(plan);
    announce_changes(plan);
    announce_kept_larger(plan);
    announce_unlisted(plan);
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
    int64_t count =
        (int64_t)worklist_task_count(&plan->work, plan->def->spec->infeasible == INFEASIBLE_SKIP);
    if (!length && plan->def->spec->on == ON_LOCAL)
        return;
    announce_line("%s: %s task%s to run%s", plan->def->spec->name, show_count(count).text,
                  plural(count), place);
    fputs(settings, stderr);
}
