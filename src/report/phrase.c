#include "report/phrase.h"

#include <math.h>
#include <time.h>

#include "report/suggest.h"
#include "store/detach_files.h"

struct shown phrase_count(size_t count, const char *noun)
{
    return show_printf("%s %s%s", show_count((int64_t)count).text, noun, plural((int64_t)count));
}

struct shown phrase_number(double value)
{
    if (value >= 99.5 && value < 1e18)
        return show_count(llround(value));
    if (value > 0 && value < 0.001)
        return show_printf("<0.001");
    return show_printf(value < 1 ? "%.2g" : "%.3g", value);
}

struct shown phrase_spending(enum budget_kind kind, double amount)
{
    static const char *const things[] = {
        [BUDGET_CORE_HOURS] = "core", [BUDGET_GIB_HOURS] = "GiB", [BUDGET_GPU_HOURS] = "GPU"};
    if (kind == BUDGET_COST)
        return amount < 1 ? show_printf("%s in cost", phrase_number(amount).text)
                          : show_printf("%.2f in cost", amount);
    bool brief = amount > 0 && amount < 0.1;
    struct shown number = phrase_number(brief ? amount * 3600 : amount);
    return show_printf("%s %s-%s%s", number.text, things[kind], brief ? "second" : "hour",
                       str_equal(number.text, "1") ? "" : "s");
}

struct shown phrase_moment(double since_1970_s)
{
    struct shown out = {""};
    time_t seconds = since_1970_s > 0 && since_1970_s < 1e11 ? (time_t)since_1970_s : 0;
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &parts);
    return out;
}

enum status phrase_status_at(int position)
{
    return position < STATUS_COUNT - STATUS_OK ? STATUS_OK + position : STATUS_COUNT - 1 - position;
}

void phrase_add_request(struct strbuf *out, const struct request *request)
{
    if (request->mem_bytes)
        strbuf_printf(out, "mem %s, ", show_bytes(request->mem_bytes).text);
    if (request->time_s)
        strbuf_printf(out, "time %s, ", show_seconds((double)request->time_s).text);
    strbuf_printf(out, "cpus %d", request->cpus);
    if (request->gpus)
        strbuf_printf(out, ", gpus %d", request->gpus);
    if (request->vram_bytes)
        strbuf_printf(out, ", vram %s", show_bytes(request->vram_bytes).text);
    if (request->ranks)
        strbuf_printf(out, ", ranks %d, nodes %d", request->ranks, request->nodes);
}

static void add_activity(struct strbuf *out, const struct activity *activity)
{
    strbuf_puts(out, activity->live ? "running" : "probably stopped: it was running");
    if (activity->runs > 1)
        strbuf_printf(out, " in %zu shards", activity->runs);
    else if (activity->newest && activity->newest->origin.host)
        strbuf_printf(out, " on %s", activity->newest->origin.host);
    if (activity->jobs)
        strbuf_printf(out, "%s %s", activity->runs ? ", with" : " in",
                      phrase_count(activity->jobs, "job").text);
    if (!activity->live)
        strbuf_printf(out, ", last seen %s ago", show_seconds(activity->silent_s).text);
}

void phrase_add_state(struct strbuf *out, const struct totals *totals)
{
    const struct ledger *ledger = totals->ledger;
    const struct writer *last =
        ledger_run_count(ledger) ? ledger_run_at(ledger, ledger_run_count(ledger) - 1) : NULL;
    struct activity activity = view_activity(ledger);
    size_t ok = totals->counts[STATUS_OK];
    if (ok == totals->total)
        strbuf_puts(out, "done");
    else if (activity.live && totals->counts[STATUS_QUEUED] && !totals->counts[STATUS_RUNNING])
        strbuf_printf(out, "waiting for the scheduler, with %s",
                      phrase_count(activity.jobs, "job").text);
    else if (activity.runs + activity.jobs)
        add_activity(out, &activity);
    else if (!totals->left)
        strbuf_printf(out, "ended with %s not ok", phrase_count(totals->total - ok, "task").text);
    else if (last && !last->stopped)
        strbuf_puts(out, "not finished: snug was killed, or its host went down");
    else if (last && last->stop == STOPPED_DETACHED)
        strbuf_printf(
            out,
            "not finished: its jobs were cancelled or lost; what they printed is in %s/%s/jobs",
            ledger_dir(ledger), ledger_name(ledger));
    else if (last && last->stop_why)
        strbuf_printf(out, "not finished: %s", last->stop_why);
    else
        strbuf_puts(out, last && last->stop == STOPPED_CANCELLED ? "cancelled" : "not finished");
}

/* A line for each of the first few arrays that have jobs waiting, with the scheduler's reason. */
static void add_pending(struct strvec *lines, const struct ledger *ledger)
{
    enum { MAX_SHOWN = 3 };
    size_t shown = 0;
    for (size_t i = 0; i < ledger_submission_count(ledger) && shown < MAX_SHOWN; i++) {
        const struct submission *submission = ledger_submission_at(ledger, i);
        bool waits = false;
        for (uint32_t k = 0; submission->pending && k < submission->submit.count; k++) {
            const struct job *job = submission->jobs[k];
            waits |= job && job_is_open(job) && !job->begun && !job_is_round(job);
        }
        if (waits && submission->job_id)
            strvec_take(lines, str_printf("job %s is pending: %s", submission->job_id,
                                          submission->pending));
        shown += waits;
    }
}

/* What became of the backstops that a detached run left to start the campaigns after it. */
static void add_later_stages(struct strvec *lines, const struct ledger *ledger)
{
    const struct header *last = ledger_latest(ledger);
    if (!last || !last->later.count || !detach_files_final_run(ledger, last->run_number))
        return;
    const struct job *open = NULL, *failed = NULL;
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (!job_is_round(job) || !job->submission->job_id)
            continue;
        bool stays = job->submission->submit.count > 1; /* from the run's start to its end */
        if (job->writer.origin.run_number != (stays ? last->continues : last->run_number))
            continue;
        if (job->writer.stopped && job->writer.stop == STOPPED_FINISHED)
            return;
        open = open || !job_is_open(job) ? open : job;
        failed = !failed || job->begun ? job : failed;
    }
    AUTO(str_free) char *names = strvec_join(&last->later, ", ");
    if (open)
        strvec_take(lines, str_printf("job %s starts what comes next: %s", open->submission->job_id,
                                      names));
    else if (failed)
        strvec_take(lines,
                    str_printf("what comes next (%s) was not started, or only in part: %s; see "
                               "%s/%s/jobs/%u.log, and go on with 'snug resume'",
                               names, failed->writer.stop_why ?: "its job was cancelled or killed",
                               ledger_dir(ledger), ledger_name(ledger), last->continues));
}

void phrase_add_remarks(struct strvec *lines, const struct totals *totals)
{
    add_pending(lines, totals->ledger);
    add_later_stages(lines, totals->ledger);
    if (totals->recovered)
        strvec_take(lines, str_printf("%s succeeded on a retry",
                                      phrase_count(totals->recovered, "task").text));
    if (totals->shrunk)
        strvec_take(lines, str_printf("%s succeeded only with a value that --shrink lowered",
                                      phrase_count(totals->shrunk, "task").text));
    if (totals->outdated)
        strvec_take(lines,
                    str_printf("%s came from an older version of the program; --rerun redoes all",
                               phrase_count(totals->outdated, "result").text));
    if (totals->with_errors)
        strvec_take(lines, str_printf("%s reported analysis errors; %s: %s",
                                      phrase_count(totals->with_errors, "ok task").text,
                                      totals->with_errors_example.id,
                                      totals->with_errors_example.analysis_errors));
    if (totals->example_is_ready)
        strvec_take(lines, str_printf("%s waited for an earlier stage; %s is ready to run now",
                                      phrase_count(totals->waiting, "task").text,
                                      totals->waiting_example.id));
    else if (totals->waiting)
        strvec_take(lines, str_printf("%s cannot start yet; %s: %s",
                                      phrase_count(totals->waiting, "task").text,
                                      totals->waiting_example.id, totals->waiting_example.detail));
}

void phrase_add_command(struct strbuf *out, const struct ledger *ledger)
{
    AUTO(json_free) struct json *settings = view_settings_of(ledger_latest(ledger));
    const struct json *command = json_get(settings, "command");
    AUTO(strvec_free) struct strvec words = {0};
    for (size_t i = 0; json_string(json_at(command, i)); i++)
        strvec_take(&words, json_dup_bytes(json_at(command, i)));
    if (words.count == 1) {
        strbuf_puts(out, words.items[0]);
        return;
    }
    AUTO(strbuf_free) struct strbuf line = {0};
    suggest_add_words(&line, words.items, words.count);
    strbuf_puts(out, strbuf_text(&line));
    json_add_bytes(out, json_get(settings, "python"));
}
