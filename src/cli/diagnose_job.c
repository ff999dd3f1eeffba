#include "cli/diagnose_job.h"

#include <math.h>

#include "base/compare.h"
#include "base/emit.h"
#include "base/show.h"
#include "base/text.h"
#include "cli/job_attempts.h"
#include "policy/escalation.h"
#include "scheduler/script.h"

enum { MAX_TASKS_SHOWN = 20 };

struct job_finding {
    const struct job_row *row;
    char *id;
    struct verdict verdict;
    struct decision decision;
    const struct job_attempt *attempts; /* if it is one of snug's own */
    size_t attempt_count;
    const struct attempt *failure; /* the one of those that the verdict is from, or NULL */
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
                                                                  : "it is pending",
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

/* Whether it is the task's last attempt in this job, and did not succeed. */
static bool is_failure(const struct job_finding *finding, const struct job_attempt *made)
{
    if (made->attempt->status == STATUS_OK || made->attempt->status == STATUS_RUNNING)
        return false;
    for (const struct job_attempt *later = made + 1;
         later < finding->attempts + finding->attempt_count; later++)
        if (later->id == made->id)
            return false;
    return true;
}

/* A job of snug's own that ended by itself is judged by its tasks. */
static void judge_by_tasks(struct job_finding *finding)
{
    const struct job_row *row = finding->row;
    struct verdict *verdict = &finding->verdict;
    bool all_failed = row->outcome == JOB_FAILED && row->exit_code == JOB_EXIT_TASKS_FAILED &&
                      row->name && strstr(row->name, ".snug.");
    if (row->phase != JOB_ENDED || (!all_failed && verdict->status != STATUS_OK))
        return;
    if (all_failed && !finding->attempts)
        str_set(&verdict->detail, str_dup("no task of this snug job succeeded; for their causes, "
                                          "give its run directory with -d"));
    const struct job_attempt *first = NULL;
    size_t failures = 0;
    for (size_t i = 0; i < finding->attempt_count; i++)
        if (is_failure(finding, &finding->attempts[i]) && !failures++)
            first = &finding->attempts[i];
    if (!first)
        return;
    const struct attempt_notes *notes = escalation_notes(first->attempt);
    AUTO(str_free)
    char *others = str_printf(", and %s more failed", show_count((int64_t)failures - 1).text);
    finding->failure = first->attempt;
    verdict_free(verdict);
    *verdict = (struct verdict){.status = first->attempt->status,
                                .confidence = notes->confidence,
                                .detail = str_printf("task '%s': %s%s", first->id,
                                                     notes->detail ?: "no end is recorded",
                                                     failures > 1 ? others : ""),
                                .evidence = str_dup(notes->evidence),
                                .need_bytes = notes->need_bytes};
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
    struct request request = finding->failure ? *finding->failure->request : row->request;
    request.cpus = MAX(request.cpus, 1);
    struct attempt attempt = {.origin = &origin,
                              .notes = &notes,
                              .request = &request,
                              .usage = finding->failure ? finding->failure->usage : row->usage,
                              .n = 1,
                              .status = finding->verdict.status};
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

static void emit_tasks(struct strbuf *out, const struct job_finding *finding)
{
    emit_list(out, "tasks");
    for (size_t i = 0; i < finding->attempt_count; i++) {
        const struct attempt *attempt = finding->attempts[i].attempt;
        emit_object(out, NULL);
        emit_string(out, "id", finding->attempts[i].id);
        emit_int(out, "attempt", attempt->n);
        emit_string(out, "status", status_name(attempt->status));
        emit_string(out, "detail", escalation_notes(attempt)->detail);
        emit_object_end(out);
    }
    emit_list_end(out);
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
    emit_tasks(out, finding);
    emit_object_end(out);
}

static void add_advice(struct strbuf *out, const struct scheduler_ops *ops,
                       const struct job_finding *finding)
{
    bool memory = finding->verdict.status == STATUS_OUT_OF_MEMORY;
    const struct request *next = &finding->decision.request;
    if (finding->decision.verb == NEXT_RETRY && finding->failure) {
        strbuf_printf(
            out, "; try --%s %s", memory ? "mem" : "time",
            (memory ? show_size_flag(next->mem_bytes) : show_time_flag(next->time_s)).text);
    } else if (finding->decision.verb == NEXT_RETRY) {
        strbuf_puts(out, "; try ");
        ops->suggest(out, memory ? RESOURCE_MEM : RESOURCE_TIME, next, MAX(finding->row->nodes, 1));
    } else if (finding->decision.flag) {
        strbuf_printf(out, "; for a request to try, add %s", finding->decision.flag);
    } else {
        strbuf_printf(out, "; %s", finding->decision.reason);
    }
}

/* A line for each attempt that failed, unless the job's line has said it all. */
static void add_task_lines(struct strbuf *out, const struct job_finding *finding)
{
    size_t failures = 0;
    for (size_t i = 0; i < finding->attempt_count; i++) {
        const struct attempt *attempt = finding->attempts[i].attempt;
        if (attempt->status == STATUS_OK || attempt->status == STATUS_RUNNING ||
            (attempt == finding->failure && finding->attempt_count == 1) ||
            failures++ >= MAX_TASKS_SHOWN)
            continue;
        AUTO(str_free)
        char *line = str_printf("  '%s', attempt %u  %s: %s", finding->attempts[i].id, attempt->n,
                                status_name(attempt->status),
                                escalation_notes(attempt)->detail ?: "no end is recorded");
        strbuf_putc(out, '\n');
        text_add_printable(out, line, strlen(line));
    }
    if (failures > MAX_TASKS_SHOWN)
        strbuf_printf(out, "\n  and %s more, which --json lists",
                      show_count((int64_t)(failures - MAX_TASKS_SHOWN)).text);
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
        strbuf_printf(&line, ", with a peak of %s", show_bytes(row->usage.peak_mem_bytes).text);
    if (finding->decision.reason)
        add_advice(&line, ops, finding);
    text_add_printable(out, line.data, line.length);
    add_task_lines(out, finding);
}

static int by_index(const void *left, const void *right)
{
    const struct job_row *a = left, *b = right;
    return COMPARE(a->index, b->index);
}

static bool find_rows(struct scheduler *scheduler, const struct strvec *ids, const char *dir,
                      struct job_rows *rows, struct error *err)
{
    if (!scheduler->ops->recall(scheduler, ids, rows, err))
        return false;
    if (rows->count && scheduler->ops->find_logs)
        scheduler->ops->find_logs(scheduler, ids->items[0], rows);
    if (!rows->count)
        job_attempts_recall(scheduler->ops, ids, dir, rows);
    if (rows->count > 0)
        return true;
    if (scheduler->no_history)
        error_note(err, "this site keeps no history of jobs that have ended");
    error_hint(err, "its output may still tell: snug diagnose < FILE");
    return error_set(err, "%s knows no job '%s'", scheduler->ops->title, ids->items[0]);
}

/* Opens the scheduler that --on names, else this host's, else the first whose ids have this form.
 * Appends the ids that `typed` may mean there. */
static bool open_scheduler(const struct spec *spec, const char *typed, struct scheduler *scheduler,
                           struct strvec *ids, struct error *err)
{
    const char *on = spec->on;
    AUTO(str_free) char *cluster = scheduler_cluster_of(spec);
    const struct scheduler_ops *ops = on ? scheduler_find(on) : scheduler_detect();
    bool fits = ops && ops->read_typed_id(typed, ids);
    for (size_t i = 0; !fits && !on && schedulers[i]; i++) {
        ops = schedulers[i];
        fits = ops->is_likely && ops->read_typed_id(typed, ids);
    }
    if (fits)
        return scheduler_open(scheduler, ops->name, cluster, err);
    error_hint(err, "to diagnose a log, give it on standard input: snug diagnose < FILE");
    return error_set(err, "'%s' is not a job's id", typed);
}

bool diagnose_job_print(struct diagnoser *diagnoser, const struct invocation *call,
                        const char *typed, struct error *err)
{
    struct scheduler scheduler;
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    if (!open_scheduler(&call->spec, typed, &scheduler, &ids, err) ||
        !find_rows(&scheduler, &ids, call->spec.dir, &rows, err))
        return false;
    AUTO(job_attempts_free) struct job_attempts attempts = {0};
    job_attempts_find(&attempts, scheduler.ops, &rows.items[0], call->spec.dir);
    qsort(rows.items, rows.count, sizeof *rows.items, by_index);
    for (struct job_row *row = rows.items; row < rows.items + rows.count; row++) {
        AUTO(strbuf_free) struct strbuf out = {0};
        AUTO(job_finding_free)
        struct job_finding finding = {
            .row = row, .id = scheduler_job_id(scheduler.ops->name, row->id, row->index)};
        judge(diagnoser, scheduler.ops, row, &finding);
        finding.attempts = job_attempts_of(&attempts, row, &finding.attempt_count);
        judge_by_tasks(&finding);
        decide(&call->spec, &finding);
        if (call->flags.json)
            add_json(&out, &finding);
        else
            add_text(&out, scheduler.ops, &finding);
        puts(strbuf_text(&out));
    }
    return true;
}
