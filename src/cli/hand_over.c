#include "cli/hand_over.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/suggest.h"
#include "scheduler/job_liveness.h"
#include "settings/option.h"
#include "settings/respell.h"
#include "store/handovers.h"

/* MAX_WAIT_S outlasts the 3 minutes after which a silent writer is over. */
enum { MENTION_S = 3, MAX_WAIT_S = 200 };

static bool is_among(const char *key, const char *const *keys)
{
    while (*keys && !str_equal(*keys, key))
        keys++;
    return *keys;
}

static bool refuse(const struct ledger *ledger, const char *flag, struct error *err)
{
    AUTO(str_free) char *watch = suggest_reader(ledger, "status --watch", NULL);
    AUTO(str_free) char *cancel = suggest_reader(ledger, "cancel", NULL);
    error_note(err, "a live run takes --max-mem, --max-time, --max-vram, --attempts, --budget, -j "
                    "and --retry-failed");
    error_hint(err, "wait for it to end (%s), or stop it (%s)", watch, cancel);
    if (flag)
        return error_set(err, "the campaign '%s' is already running, and %s cannot change now",
                         ledger_name(ledger), flag);
    return error_set(err, "the campaign '%s' is already running", ledger_name(ledger));
}

static bool list_flags(const struct ledger *ledger, const struct invocation *call,
                       struct strvec *flags, struct error *err)
{
    static const char *const choosing[] = {"dir", "name", "shard", NULL};
    static const char *const live[] = {"max_mem", "max_time", "max_vram",     "attempts",
                                       "budget",  "jobs",     "retry_failed", NULL};
    for (const struct layer_entry *entry = call->layer.items;
         entry != call->layer.items + call->layer.count; entry++) {
        if (is_among(entry->option->key, live))
            strvec_take(flags, respell_flag(entry));
        else if (!is_among(entry->option->key, choosing))
            return refuse(ledger, option_flag(entry->option->key).text, err);
    }
    if (call->flags.sets.count || call->flags.file || call->spec.jobs == 0)
        return refuse(ledger, call->flags.file ? "-f" : call->spec.jobs ? "--set" : "-j 0", err);
    return flags->count || refuse(ledger, NULL, err);
}

/* The coordinator of a detached run yields to a repeated command instead. */
static bool is_live_for(const struct writer *run, const struct invocation *call)
{
    return run->header && !run->header->continues && run->liveness != LIVENESS_OVER &&
           shard_overlaps(run->header->shard, call->spec.shard);
}

static bool await_answer(struct ledger *ledger, const struct writer *run, uint32_t number,
                         struct error *err)
{
    double began_s = clock_now_s();
    for (bool mentioned = false; run->handover_count < number && run->liveness != LIVENESS_OVER;) {
        double waited_s = clock_now_s() - began_s;
        if (waited_s > MAX_WAIT_S) {
            error_hint(err, "if it is suspended, continue it ('fg'): it will then take them");
            return error_set(err, "the live run was sent the options, but has not answered");
        }
        if (waited_s > MENTION_S && !mentioned)
            fputs("waiting for the run to answer; Ctrl-C ends only this wait, not the request\n",
                  stderr);
        mentioned = waited_s > MENTION_S;
        clock_sleep_s(0.1);
        if (!ledger_refresh(ledger, err))
            return false;
        ledger_judge(ledger, NULL);
    }
    return true;
}

enum hand_over_result hand_over(struct ledger *ledger, const struct invocation *call,
                                struct error *err)
{
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    AUTO(strvec_free) struct strvec flags = {0};
    enum hand_over_result result = HAND_OVER_NOT_LIVE;
    if (view_activity(ledger).runs)
        ledger_judge(ledger, &jobs);
    for (size_t i = 0; i < ledger_run_count(ledger) && view_activity(ledger).live; i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (!is_live_for(run, call))
            continue;
        if (!flags.count && !list_flags(ledger, call, &flags, err))
            return HAND_OVER_FAILED;
        uint32_t number = handovers_add(ledger_rundir(ledger), run->origin.run_number, &flags, err);
        if (!number || !await_answer(ledger, run, number, err))
            return HAND_OVER_FAILED;
        if (run->handover_count < number)
            continue;
        const struct handover *answer = &run->handovers[number - 1];
        if (answer->refused) {
            error_note(err, "the run goes on as before");
            error_write_what(err, "%s", answer->said);
            return HAND_OVER_FAILED;
        }
        AUTO(str_free)
        char *text = str_printf("%s: the live run %s", ledger_name(ledger), answer->said);
        AUTO(str_free) char *printable = text_printable(text);
        fprintf(stderr, "%s\n", printable);
        result = HAND_OVER_DONE;
    }
    return result;
}
