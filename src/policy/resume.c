#include "policy/resume.h"

#include "base/show.h"
#include "policy/escalation.h"

static const enum resource growing[] = {RESOURCE_MEM, RESOURCE_TIME, RESOURCE_VRAM};

static bool is_redone(const struct spec *spec, bool input_changed)
{
    return spec->rerun || (input_changed && !spec->keep_results);
}

/* Whether the task has shown that its first request was too small in this resource. */
static bool has_outgrown_first(const struct resume_case *task, enum resource which)
{
    static const enum status ran_out[RESOURCE_COUNT] = {
        [RESOURCE_MEM] = STATUS_OUT_OF_MEMORY,
        [RESOURCE_TIME] = STATUS_TIMEOUT,
        [RESOURCE_VRAM] = STATUS_OUT_OF_VRAM,
    };
    const struct history *history = task->task.history;
    bool spills =
        which == RESOURCE_MEM && task->task.sizing && task->task.sizing->routing.may_spill;
    for (const struct attempt *at = history->last; escalation_counted(history, at);
         at = at->previous) {
        const struct request *began = &escalation_notes(at)->first;
        if (at->status == ran_out[which] || (spills && at->status == STATUS_OUT_OF_VRAM) ||
            (began->cpus && request_get(began, which) != request_get(at->request, which)))
            return true;
    }
    return false;
}

/* The first request, raised to where earlier retries left it, as far as today's caps and site
 * allow. */
static struct request keep_escalation(const struct recovery *recovery,
                                      const struct resume_case *task, const struct request *reached,
                                      bool every_part)
{
    struct routing routing = escalation_routing(recovery, task->task.sizing);
    struct request request = task->first;
    for (size_t i = 0; i < ARRAY_LEN(growing); i++) {
        enum resource which = growing[i];
        int64_t first = request_get(&request, which), value = request_get(reached, which);
        bool unlimited = !first && (which != RESOURCE_VRAM || !request.gpus);
        if (unlimited || value <= first || !(every_part || has_outgrown_first(task, which)))
            continue;
        int64_t cap = escalation_cap(recovery->caps, which);
        int64_t most = route_largest(&routing, &request, which);
        value = MIN(value, cap ? MIN(cap, most) : most);
        request_set(&request, which, MAX(first, value));
    }
    return request;
}

/* Whether the user has raised the request since it failed. A learned one drifts from run to run,
 * and that does not count. */
static bool is_raised(const struct recovery *recovery, const struct resume_case *task,
                      enum resource which)
{
    const char *formula = recovery->spec->request[which].text;
    int64_t now = request_get(&task->first, which);
    int64_t failed = request_get(&*task->task.history->last->request, which);
    if (!failed) /* it met a default: its scheduler's, or its program's own */
        return now != 0;
    bool learned = str_equal(formula, "auto") ||
                   (!formula && sizer_learns_by_default(recovery->spec, recovery->caps, which));
    return !learned && (!now || now > failed);
}

static bool has_more_device(const struct recovery *recovery, const struct resume_case *task)
{
    const struct attempt *last = task->task.history->last;
    struct routing routing = escalation_routing(recovery, task->task.sizing);
    if (routing.may_spill && is_raised(recovery, task, RESOURCE_MEM))
        return true;
    int64_t had = escalation_device(&routing, last).had;
    return task->first.gpus > last->request->gpus ||
           task->first.vram_bytes > MAX(had, last->request->vram_bytes) ||
           (task->first.gpus && !task->first.vram_bytes && escalation_notes(last)->device_shared);
}

/* Whether clearly more is free than at the failure. Where no file system was seen to be full,
 * need_bytes is what was free then. */
static bool has_more_room(const struct resume_case *task)
{
    int64_t before = escalation_notes(task->task.history->last)->need_bytes;
    return task->disk_has_room && before > 0 && task->disk_free_bytes > before + before / 10 + MIB;
}

/* Why a task that the retry rules alone would leave should run, or NULL. */
static const char *rerun_reason(const struct recovery *recovery, const struct resume_case *task)
{
    static const char raised[] = "its request was raised";
    switch (task->task.history->last->status) {
    case STATUS_INTERRUPTED:
        return "it was interrupted";
    case STATUS_CANCELLED:
        return "it was cancelled";
    case STATUS_OUT_OF_MEMORY:
        return is_raised(recovery, task, RESOURCE_MEM) ? raised : NULL;
    case STATUS_TIMEOUT:
        return is_raised(recovery, task, RESOURCE_TIME) ? raised : NULL;
    case STATUS_OUT_OF_VRAM:
        return has_more_device(recovery, task) ? raised : NULL;
    case STATUS_OUT_OF_STORAGE:
        return has_more_room(task) ? "there is more room on the disk" : NULL;
    default:
        return NULL;
    }
}

/* Whether --retry-failed may repeat the last request. A shortage would only come again, unless
 * the command has changed. */
static bool may_repeat(const struct recovery *recovery, const struct attempt *last,
                       const struct decision *decision)
{
    return !retry_would_recur(last) || !retry_is_unchanged(recovery, last) ||
           !pairs_equal(&decision->shrunk, &escalation_notes(last)->shrunk);
}

/* If the task has used all its attempts, makes that the decision. Only a task that would otherwise
 * run unasked proposes more. */
static bool is_out_of_attempts(const struct recovery *recovery, const struct history *history,
                               bool proposes, struct decision *decision)
{
    long long allowed = recovery->caps->attempts, used = retry_attempts_used(history);
    if (allowed <= 0 || used < allowed || !status_is_failure(history->last->status))
        return false;
    decision->verb = proposes ? NEXT_PROPOSE : NEXT_NOTHING;
    str_set(&decision->flag, proposes ? str_printf("--attempts %lld", used + 1) : NULL);
    str_set(&decision->reason,
            str_printf("it has used all the attempts that --attempts %lld allows", allowed));
    return true;
}

static void run_anyway(struct decision *decision, const struct attempt *last, const char *reason)
{
    decision->verb = NEXT_RETRY;
    decision->request = *last->request;
    decision->whole_gpu = false;
    str_set(&decision->flag, NULL);
    str_set(&decision->reason, str_dup(reason));
}

/* The step that was recorded before snug stopped stands in for what had been learned by then. */
static struct retry_case with_recorded_step(const struct retry_case *task)
{
    struct retry_case recorded = *task;
    const struct decision *decision = task->history->decision;
    if (decision && decision->verb == NEXT_RETRY) {
        recorded.learned_mem_bytes = decision->request.mem_bytes;
        recorded.learned_time_s = decision->request.time_s;
    }
    return recorded;
}

static void carry_on(const struct recovery *recovery, const struct resume_case *task,
                     struct decision *decision)
{
    const struct history *history = task->task.history;
    struct retry_case recorded = with_recorded_step(&task->task);
    struct recovery afresh = *recovery;
    afresh.first_run = UINT32_MAX;
    recorded.forced = recovery->spec->retry_failed;
    retry_decide(&afresh, &recorded, decision);

    const char *why_rerun = decision->verb == NEXT_RETRY ? NULL : rerun_reason(recovery, task);
    bool forced = !why_rerun && decision->verb != NEXT_RETRY && recovery->spec->retry_failed &&
                  may_repeat(recovery, history->last, decision);
    if (decision->verb == NEXT_WAIT && task->disk_has_room)
        why_rerun = "there is room on the disk again";
    if ((why_rerun || forced) &&
        !is_out_of_attempts(recovery, history, why_rerun != NULL, decision))
        run_anyway(decision, history->last, why_rerun ? why_rerun : RETRY_FAILED_REASON);
    if (decision->verb != NEXT_RETRY)
        return;
    decision->request = keep_escalation(recovery, task, &decision->request, forced);
    decision->from_checkpoint =
        !task->input_changed &&
        retry_checkpoint_source(recovery, history, &decision->shrunk) != NULL;
}

/* A changed input loses its checkpoint, so it gets the time for a whole run if the cap allows. */
static void start_over(const struct recovery *recovery, const struct resume_case *task,
                       struct decision *decision)
{
    const struct attempt *last = task->task.history->last;
    decision->reason =
        str_dup(recovery->spec->rerun ? "--rerun was given" : "a file that it depends on changed");
    if (recovery->spec->rerun || last->status != STATUS_TIMEOUT ||
        !escalation_notes(last)->checkpoint)
        return;
    struct caps caps = {.time_s = recovery->caps->time_s};
    struct recovery without_checkpoint = *recovery;
    without_checkpoint.command_hash = ~last->origin->command_hash;
    without_checkpoint.caps = &caps;
    without_checkpoint.budget = NULL;
    AUTO(retry_decision_free) struct decision restart = {0};
    retry_decide(&without_checkpoint, &task->task, &restart);
    int64_t time_s = MIN(restart.request.time_s, caps.time_s ? caps.time_s : last->request->time_s);
    if (task->first.time_s)
        decision->request.time_s = MAX(task->first.time_s, time_s);
}

void resume_decide(const struct recovery *recovery, const struct resume_case *task,
                   struct resumption *resumption)
{
    const struct history *history = task->task.history;
    struct decision *decision = &resumption->decision;
    *resumption = (struct resumption){.decision = {.verb = NEXT_RETRY, .request = task->first}};
    if (history && escalation_counted(history, history->last)) {
        resumption->redo = is_redone(recovery->spec, task->input_changed);
        if (resumption->redo)
            start_over(recovery, task, decision);
        else
            carry_on(recovery, task, decision);
    }
    resumption->run = decision->verb == NEXT_RETRY;
    resumption->resumed = resumption->run && !request_equal(&decision->request, &task->first);
}
