#include "allocation/job_ids.h"
#include "base/clock.h"
#include "base/show.h"
#include "base/text.h"
#include "cli/cancel_tasks.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "report/suggest.h"
#include "report/view.h"
#include "scheduler/job_liveness.h"
#include "store/claim.h"
#include "store/journal.h"

/* MAX_WAIT_S outlasts the 3 minutes after which a silent writer is over. */
enum { LOOK_MS = 50, MENTION_S = 3, ASK_SCHEDULER_S = 10, MAX_WAIT_S = 200 };

struct target {
    struct ledger *ledger;
    size_t runs_seen, jobs_seen;
    size_t runs, jobs; /* that were asked to stop */
};

struct targets {
    struct target *items;
    size_t count;
    bool incomplete; /* something went wrong, and was printed */
};

static void targets_free(struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        ledger_close(targets->items[i].ledger);
    free(targets->items);
}

/* Cancels the runs and jobs that appeared since the last call: a run may submit more, and a job may
 * start the next round, before either sees the request. */
static bool cancel_new_writers(struct target *target, struct error *err)
{
    struct ledger *ledger = target->ledger;
    while (target->runs_seen < ledger_run_count(ledger)) {
        const struct writer *run = ledger_run_at(ledger, target->runs_seen++);
        if (run->liveness == LIVENESS_OVER || !run->header)
            continue;
        if (!claim_ask_cancel(ledger, run, err))
            return false;
        target->runs++;
    }
    size_t jobs = view_count_open_jobs(ledger, target->jobs_seen);
    target->jobs_seen = ledger_job_count(ledger);
    target->jobs += jobs;
    return !jobs || job_ids_cancel_all(ledger, err);
}

static const struct writer *find_unfinished(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->liveness != LIVENESS_OVER && ledger_run_at(ledger, i)->header)
            return ledger_run_at(ledger, i);
    for (size_t i = 0; i < ledger_job_count(ledger); i++)
        if (job_is_open(ledger_job_at(ledger, i)))
            return &ledger_job_at(ledger, i)->writer;
    return NULL;
}

/* Refreshes each campaign and cancels what is new in it, going on after an error in one. Returns a
 * writer that is not over yet. */
static const struct writer *poll_campaigns(struct targets *targets, const struct job_liveness *jobs)
{
    const struct writer *unfinished = NULL;
    for (struct target *target = targets->items; target < targets->items + targets->count;
         target++) {
        AUTO(error_clear) struct error err = {0};
        if (!target->ledger)
            continue;
        bool fine = ledger_refresh(target->ledger, &err);
        ledger_judge(target->ledger, jobs);
        if (!fine || !cancel_new_writers(target, &err)) {
            suggest_in_hint(ledger_dir(target->ledger), ledger_name(target->ledger), &err);
            error_print(&err, stderr);
            targets->incomplete = true;
            ledger_close(STEAL(target->ledger));
        } else if (!unfinished) {
            unfinished = find_unfinished(target->ledger);
        }
    }
    return unfinished;
}

static char *describe(const struct writer *writer)
{
    const struct origin *origin = &writer->origin;
    AUTO(str_free)
    char *text = str_printf("%s%s on %s", origin->job_id ? "job " : "a run",
                            origin->job_id ? origin->job_id : "",
                            origin->host ? origin->host : "another host");
    return text_printable(text);
}

static bool cancel_and_wait(struct targets *targets, struct error *err)
{
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    const struct writer *unfinished = poll_campaigns(targets, NULL);
    double began_s = clock_now_s(), ask_at_s = began_s + MENTION_S;
    for (bool mentioned = false; unfinished;) {
        double now_s = clock_now_s();
        bool ask = now_s >= ask_at_s;
        AUTO(str_free) char *who = describe(unfinished);
        if (now_s - began_s > MAX_WAIT_S) {
            error_hint(err, "if it is suspended, resume it ('fg'): it will then cancel");
            return error_set(err, "%s was asked to cancel, and has not stopped", who);
        }
        if (ask && !mentioned)
            fprintf(stderr, "waiting for %s to stop; Ctrl-C ends only this wait, not the request\n",
                    who);
        mentioned |= ask;
        ask_at_s = ask ? now_s + ASK_SCHEDULER_S : ask_at_s;
        clock_sleep_s(LOOK_MS / 1e3);
        unfinished = poll_campaigns(targets, ask ? &jobs : NULL);
    }
    return true;
}

static bool summarise(const struct target *target)
{
    if (!target->ledger || target->runs + target->jobs == 0)
        return false;
    AUTO(str_free) char *name = text_printable(ledger_name(target->ledger));
    int64_t tasks = 0, runs = (int64_t)target->runs, jobs = (int64_t)target->jobs;
    for (size_t i = 0; i < ledger_count(target->ledger); i++)
        tasks += ledger_at(target->ledger, i)->status == STATUS_CANCELLED;
    fprintf(stderr, "%s: stopped ", name);
    if (runs)
        fprintf(stderr, "%s run%s%s", show_count(runs).text, plural(runs), jobs ? " and " : "");
    if (jobs)
        fprintf(stderr, "%s job%s", show_count(jobs).text, plural(jobs));
    AUTO(str_free) char *next = suggest_in_text(target->ledger, "'snug resume' goes on from here");
    fprintf(stderr, "; %s task%s cancelled. %s\n", show_count(tasks).text, plural(tasks), next);
    return true;
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->operands.count)
        return cancel_tasks(call, err);
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(targets_free) struct targets targets = {0};
    if (!lookup_names(call, SCOPE_ALL, &names, err))
        return EXIT_REFUSED;
    for (size_t i = 0; i < names.count; i++) {
        struct ledger *ledger = ledger_open(call->spec.dir, names.items[i], err);
        if (!ledger)
            return EXIT_REFUSED;
        ARRAY_PUSH(targets.items, targets.count)->ledger = ledger;
    }
    if (!cancel_and_wait(&targets, err))
        return EXIT_CANNOT_GO_ON;
    bool any = targets.incomplete;
    for (struct target *target = targets.items; target < targets.items + targets.count; target++) {
        if (target->ledger && !target->runs && !target->jobs)
            target->jobs = job_ids_cancel_revoked(target->ledger);
        any |= summarise(target);
    }
    if (!any)
        fputs("nothing is running\n", stderr);
    return targets.incomplete ? EXIT_CANNOT_GO_ON : EXIT_ALL_OK;
}

const struct subcommand command_cancel = {
    .name = "cancel",
    .rank = 80,
    .summary = "stop a run and its scheduler jobs, or only some tasks, from any host",
    .usage = "[OPTIONS] [TASK...]",
    .examples = "snug cancel\n"
                "snug cancel cifs/ABAVIJ.cif\n"
                "snug cancel -d /scratch/screen --name embed",
    .run = run,
};
