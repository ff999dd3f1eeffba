#include "cli/diagnose_job.h"

#include <math.h>

#include "base/emit.h"
#include "base/show.h"
#include "base/text.h"
#include "policy/retry.h"
#include "scheduler/scheduler.h"

struct job_finding {
    const struct job_row *row;
    char *id;
    struct verdict verdict;
    struct decision decision;
};

static void job_finding_free(struct job_finding *finding)
{
    free(finding->id);
    verdict_free(&finding->verdict);
    retry_decision_free(&finding->decision);
}

static void judge(struct diagnoser *diagnoser, const struct scheduler_ops *ops, struct job_row *row,
                  struct job_finding *finding)
{
    struct verdict *verdict = &finding->verdict;
    if (row->phase != JOB_ENDED) {
        verdict->status = row->phase == JOB_ACTIVE ? STATUS_RUNNING : STATUS_QUEUED;
        AUTO(str_free) char *reason = job_row_waiting_text(row);
        if (reason)
            verdict->detail = str_printf("%s: %s",
                                         row->phase == JOB_STUCK  ? "it will never start"
                                         : row->phase == JOB_HELD ? "it is held"
                                                                  : "it waits",
                                         reason);
        return;
    }
    AUTO(strbuf_free) struct strbuf log = {0};
    AUTO(str_free) char *path = row->log_path ? realpath(row->log_path, NULL) : NULL;
    AUTO(str_free)
    char *said = str_printf("%s job %s ended %s", ops->title, finding->id, row->state);
    struct evidence evidence = job_row_evidence(row, path, &log);
    evidence.job_outcome = row->outcome = diagnose_job_outcome(diagnoser, &evidence);
    evidence.job_detail = said;
    diagnose(diagnoser, &evidence, verdict);
    if (row->outcome == JOB_NO_OUTCOME && verdict->status == STATUS_UNKNOWN)
        str_set(&verdict->detail, str_printf("%s keeps no record of it: it was deleted before it "
                                             "ran, or job history is off",
                                             ops->title));
}

/* What snug would ask for next, had this been an attempt of its own. */
static void decide(const struct spec *spec, struct job_finding *finding)
{
    const struct job_row *row = finding->row;
    struct tier any = {.name = "any", .gpus = row->request.gpus, .price = NAN};
    struct site site = {.tiers = &any, .tier_count = 1, .source = "the site"};
    struct caps caps = caps_merge(&spec->caps, NULL);
    struct origin origin = {0};
    struct attempt_notes notes = {.need_bytes = finding->verdict.need_bytes,
                                  .confidence = finding->verdict.confidence};
    struct attempt attempt = {.origin = &origin,
                              .notes = &notes,
                              .request = row->request,
                              .usage = row->usage,
                              .n = 1,
                              .status = finding->verdict.status};
    attempt.request.cpus = MAX(attempt.request.cpus, 1);
    struct history history = {.id = finding->id, .last = &attempt, .status = attempt.status};
    struct recovery recovery = {.spec = spec, .caps = &caps, .site = &site};
    if (attempt.status == STATUS_OUT_OF_MEMORY || attempt.status == STATUS_TIMEOUT)
        retry_decide(&recovery, &(struct retry_case){.history = &history}, &finding->decision);
}

static void emit_request(struct strbuf *out, const struct request *request)
{
    emit_limit(out, "mem", request->mem_bytes);
    emit_limit(out, "time", request->time_s);
    emit_limit(out, "cpus", request->cpus);
    emit_int(out, "gpus", request->gpus);
}

static void add_json(struct strbuf *out, const struct job_finding *finding)
{
    const struct job_row *row = finding->row;
    emit_object(out, NULL);
    emit_string(out, "job", finding->id);
    if (row->index == NO_INDEX)
        emit_raw(out, "index", "null");
    else
        emit_int(out, "index", row->index);
    emit_string(out, "status", status_name(finding->verdict.status));
    emit_string(out, "detail", finding->verdict.detail);
    emit_string(out, "evidence", finding->verdict.evidence);
    emit_request(out, &row->request);
    emit_limit(out, "peak_mem", row->usage.peak_mem_bytes);
    emit_double(out, "elapsed_s", row->usage.elapsed_s < 0 ? NAN : row->usage.elapsed_s, 0);
    emit_string(out, "host", row->host);
    emit_string(out, "next", finding->decision.reason);
    if (finding->decision.verb == NEXT_RETRY) {
        emit_object(out, "try");
        emit_request(out, &finding->decision.request);
        emit_object_end(out);
    } else {
        emit_raw(out, "try", "null");
    }
    emit_object_end(out);
}

static void add_advice(struct strbuf *out, const struct scheduler_ops *ops,
                       const struct job_finding *finding)
{
    bool memory = finding->verdict.status == STATUS_OUT_OF_MEMORY;
    if (finding->decision.verb == NEXT_RETRY) {
        strbuf_puts(out, "; try ");
        ops->suggest(out, memory ? RESOURCE_MEM : RESOURCE_TIME, &finding->decision.request,
                     MAX(finding->row->nodes, 1));
    } else if (finding->decision.flag) {
        strbuf_printf(out, "; for a request to try, add %s", finding->decision.flag);
    } else {
        strbuf_printf(out, "; %s", finding->decision.reason);
    }
}

static void add_text(struct strbuf *out, const struct scheduler_ops *ops,
                     const struct job_finding *finding)
{
    const struct job_row *row = finding->row;
    AUTO(strbuf_free) struct strbuf line = {0};
    strbuf_printf(&line, "%s  %s", finding->id, status_name(finding->verdict.status));
    if (finding->verdict.detail)
        strbuf_printf(&line, ": %s", finding->verdict.detail);
    strbuf_printf(
        &line, "; asked for %s, %s, %d CPU%s",
        row->request.mem_bytes ? show_bytes(row->request.mem_bytes).text : "no memory limit",
        row->request.time_s ? show_seconds((double)row->request.time_s).text : "no time limit",
        MAX(row->request.cpus, 1), plural(MAX(row->request.cpus, 1)));
    if (row->request.gpus)
        strbuf_printf(&line, ", %d GPU%s", row->request.gpus, plural(row->request.gpus));
    if (row->host && row->usage.elapsed_s >= 0)
        strbuf_printf(&line, "; ran %s on %s", show_seconds(row->usage.elapsed_s).text, row->host);
    if (row->usage.peak_mem_bytes > 0)
        strbuf_printf(&line, ", seen at %s", show_bytes(row->usage.peak_mem_bytes).text);
    if (finding->decision.reason)
        add_advice(&line, ops, finding);
    text_add_printable(out, line.data, line.length);
}

static int by_index(const void *left, const void *right)
{
    const struct job_row *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

static bool find_rows(struct scheduler *scheduler, const struct strvec *ids, struct job_rows *rows,
                      struct error *err)
{
    if (!scheduler->ops->recall(scheduler, ids, rows, err))
        return false;
    if (rows->count > 0)
        return true;
    if (scheduler->no_history)
        error_note(err, "this site keeps no history of jobs that have ended");
    error_hint(err, "its output may still tell: snug diagnose < FILE");
    return error_set(err, "%s knows no job '%s'", scheduler->ops->title, ids->items[0]);
}

/* Opens the scheduler that --on names, else this host's, else the first whose ids have this form.
 * Appends the ids that `typed` may mean there. */
static bool open_scheduler(const char *on, const char *typed, struct scheduler *scheduler,
                           struct strvec *ids, struct error *err)
{
    const struct scheduler_ops *ops = on ? scheduler_find(on) : scheduler_detect();
    bool fits = ops && ops->read_typed_id(typed, ids);
    for (size_t i = 0; !fits && !on && schedulers[i]; i++) {
        ops = schedulers[i];
        fits = ops->is_likely && ops->read_typed_id(typed, ids);
    }
    if (fits)
        return scheduler_open(scheduler, ops->name, err);
    error_hint(err, "to diagnose a log, give it on standard input: snug diagnose < FILE");
    return error_set(err, "'%s' is not a job's id", typed);
}

bool diagnose_job_print(struct diagnoser *diagnoser, const struct invocation *call,
                        const char *typed, struct error *err)
{
    struct scheduler scheduler;
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    if (!open_scheduler(call->spec.on, typed, &scheduler, &ids, err) ||
        !find_rows(&scheduler, &ids, &rows, err))
        return false;
    if (scheduler.ops->find_logs)
        scheduler.ops->find_logs(&scheduler, ids.items[0], &rows);
    qsort(rows.items, rows.count, sizeof *rows.items, by_index);
    for (struct job_row *row = rows.items; row < rows.items + rows.count; row++) {
        AUTO(strbuf_free) struct strbuf out = {0};
        AUTO(job_finding_free)
        struct job_finding finding = {
            .row = row, .id = scheduler_job_id(scheduler.ops->name, row->id, row->index)};
        judge(diagnoser, scheduler.ops, row, &finding);
        decide(&call->spec, &finding);
        if (call->flags.json)
            add_json(&out, &finding);
        else
            add_text(&out, scheduler.ops, &finding);
        puts(strbuf_text(&out));
    }
    return true;
}
