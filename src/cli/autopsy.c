#include "cli/autopsy.h"

#include <ctype.h>
#include <math.h>

#include "base/emit.h"
#include "base/show.h"
#include "base/text.h"
#include "policy/retry.h"
#include "scheduler/scheduler.h"

struct finding {
    const struct job_row *row;
    char *id;
    struct verdict verdict;
    struct decision decision;
};

static void finding_free(struct finding *finding)
{
    free(finding->id);
    verdict_free(&finding->verdict);
    retry_decision_free(&finding->decision);
}

static void judge(struct diagnoser *diagnoser, enum backend on, struct job_row *row,
                  struct finding *finding)
{
    struct verdict *verdict = &finding->verdict;
    if (row->phase != JOB_ENDED) {
        verdict->status = row->phase == JOB_ACTIVE ? STATUS_RUNNING : STATUS_QUEUED;
        if (row->reason)
            verdict->detail = str_printf("%s: %s",
                                         row->phase == JOB_STUCK  ? "it will never start"
                                         : row->phase == JOB_HELD ? "it is held"
                                                                  : "it waits",
                                         row->reason);
        return;
    }
    AUTO(strbuf_free) struct strbuf log = {0};
    AUTO(str_free) char *path = row->log_path ? realpath(row->log_path, NULL) : NULL;
    job_log_tail(path, &log);
    job_row_read_log(row, log.data, log.length);
    AUTO(str_free)
    char *said = str_printf("%s job %s ended %s", scheduler_title(on), finding->id, row->state);
    struct evidence evidence = {
        .exit_code = row->exit_code,
        .signal = row->signal,
        .limits = row->request,
        .usage = row->usage,
        .job_word = row->word,
        .job_detail = said,
        .log = log.data,
        .log_length = log.length,
    };
    diagnose(diagnoser, &evidence, verdict);
    if (row->word == JOB_SAID_NOTHING && verdict->status == STATUS_UNKNOWN)
        str_set(&verdict->detail, str_printf("%s keeps no record of it: it was deleted before it "
                                             "ran, or job history is off",
                                             scheduler_title(on)));
}

/* What snug would ask for next, had this been an attempt of its own. */
static void decide(const struct spec *spec, struct finding *finding)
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

static void add_json(struct strbuf *out, const struct finding *finding)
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

static void add_advice(struct strbuf *out, enum backend on, const struct finding *finding)
{
    const struct request *next = &finding->decision.request;
    long long mib = (next->mem_bytes + MIB - 1) / MIB, minutes = (next->time_s + 59) / 60;
    int32_t nodes = MAX(finding->row->nodes, 1);
    if (finding->decision.verb != NEXT_RETRY && finding->decision.flag)
        strbuf_printf(out, "; for a request to try, add %s", finding->decision.flag);
    else if (finding->decision.verb != NEXT_RETRY)
        strbuf_printf(out, "; %s", finding->decision.reason);
    else if (finding->verdict.status == STATUS_OUT_OF_MEMORY && on == ON_PBS)
        strbuf_printf(out, "; try mem=%lldmb in all", mib);
    else if (finding->verdict.status == STATUS_OUT_OF_MEMORY)
        strbuf_printf(out, "; try --mem=%lldM%s", (mib + nodes - 1) / nodes,
                      nodes > 1 ? " on each node" : "");
    else
        strbuf_printf(out, "; try %s=%02lld:%02lld:00", on == ON_PBS ? "walltime" : "--time",
                      minutes / 60, minutes % 60);
}

static void add_text(struct strbuf *out, enum backend on, const struct finding *finding)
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
        add_advice(&line, on, finding);
    text_add_printable(out, line.data, line.length);
}

static int by_index(const void *left, const void *right)
{
    const struct job_row *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

/* PBS knows an array only with its brackets, which a shell makes awkward to type. */
static bool find_rows(struct scheduler *scheduler, const char *id, struct job_rows *rows,
                      struct error *err)
{
    AUTO(strvec_free) struct strvec ids = {0};
    int digits = (int)strspn(id, "0123456789");
    strvec_push(&ids, id);
    if (scheduler->kind == ON_PBS && !strchr(id, '['))
        strvec_take(&ids, str_printf("%.*s[]%s", digits, id, id + digits));
    if (!scheduler->ops->recall(scheduler, &ids, rows, err))
        return false;
    if (rows->count > 0)
        return true;
    if (scheduler->no_history)
        error_note(err, "this site keeps no history of jobs that have ended");
    error_hint(err, "its output may still tell: snug diagnose < FILE");
    return error_set(err, "%s knows no job '%s'", scheduler_title(scheduler->kind), id);
}

static bool open_scheduler(const struct spec *spec, const char *id, struct scheduler *scheduler,
                           struct error *err)
{
    enum backend on = spec->on != ON_LOCAL ? spec->on : scheduler_detect();
    if (!isdigit((unsigned char)*id) || strpbrk(id, ", \n")) {
        error_hint(err, "to diagnose a log, give it on standard input: snug diagnose < FILE");
        return error_set(err, "'%s' is not a job's id", id);
    }
    if (spec->on == ON_LOCAL && (on == ON_LOCAL || strchr(id, '[') || strchr(id, '.')))
        on = strpbrk(id, "[.") ? ON_PBS : ON_SLURM;
    return scheduler_open(scheduler, on, err);
}

/* Slurm prints a job's steps as 66.batch, and PBS its jobs as 66.host. */
static char *without_step(const char *id)
{
    const char *dot = strchr(id, '.');
    bool step = dot && (str_equal(dot, ".batch") || str_equal(dot, ".extern") ||
                        !dot[1 + strspn(dot + 1, "0123456789")]);
    return str_ndup(id, step ? (size_t)(dot - id) : strlen(id));
}

bool autopsy_print(struct diagnoser *diagnoser, const struct invocation *call, const char *typed,
                   struct error *err)
{
    AUTO(str_free) char *job_id = without_step(typed);
    struct scheduler scheduler;
    AUTO(job_rows_free) struct job_rows rows = {0};
    if (!open_scheduler(&call->spec, job_id, &scheduler, err) ||
        !find_rows(&scheduler, job_id, &rows, err))
        return false;
    if (scheduler.ops->find_logs)
        scheduler.ops->find_logs(&scheduler, job_id, &rows);
    qsort(rows.items, rows.count, sizeof *rows.items, by_index);
    for (struct job_row *row = rows.items; row < rows.items + rows.count; row++) {
        AUTO(strbuf_free) struct strbuf out = {0};
        AUTO(finding_free)
        struct finding finding = {.row = row,
                                  .id = scheduler_job_id(scheduler.kind, row->id, row->index)};
        judge(diagnoser, scheduler.kind, row, &finding);
        decide(&call->spec, &finding);
        if (call->flags.json)
            add_json(&out, &finding);
        else
            add_text(&out, scheduler.kind, &finding);
        puts(strbuf_text(&out));
    }
    return true;
}
