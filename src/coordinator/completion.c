#include "coordinator/completion.h"

#include "plan/batching.h"
#include "policy/halt.h"

enum { MAX_DISK_WAITS = 3 };

struct completion {
    const struct plan *plan;
    struct autosize *autosize;
    struct queue *queue;
    struct session *session;
    struct halt halt;
    uint8_t *disk_waits; /* for each task */
    bool stdin_was_read;
};

static void judge_halt(struct completion *completion, uint32_t task, const struct history *history)
{
    const struct attempt_notes *notes = history->last->notes;
    struct halt_ending ending = {queue_marks(completion->queue, task) & MARK_AMONG_FIRST,
                                 history->id, notes ? notes->detail : NULL, history->status};
    AUTO(error_clear) struct error why = {0};
    /* A halt also saves the attempts that were taken and have not started. */
    const size_t *counts = queue_progress(completion->queue)->counts;
    bool any_left =
        queue_left(completion->queue) || counts[STATUS_PENDING] || counts[STATUS_QUEUED];
    if (!halt_note(&completion->halt, &ending, &why) || !any_left)
        return;
    session_stop(completion->session, STOPPED_HALTED, why.what);
    if (why.hint)
        session_notice(completion->session, "stopping at %s; %s", why.notes, why.hint);
}

/* The failures that earlier coordinators of a detached run saw still count towards a halt. */
static void recall_failures(struct completion *completion)
{
    const struct plan *plan = completion->plan;
    for (uint32_t i = 0; plan->orders && i < plan->def->tasks.count; i++) {
        const struct history *history =
            plan->choices[i] == CHOICE_KEEP_FAILED
                ? ledger_find(plan->ledger, plan->def->tasks.items[i].id)
                : NULL;
        if (history && history->last && history->last->origin->run_number >= plan->first_run)
            judge_halt(completion, i, history);
    }
}

struct completion *completion_open(const struct plan *plan, struct autosize *autosize,
                                   struct queue *queue, struct session *session)
{
    struct completion *completion = xmalloc(sizeof *completion);
    *completion = (struct completion){.plan = plan,
                                      .autosize = autosize,
                                      .queue = queue,
                                      .session = session,
                                      .halt = halt_open(plan->def->spec, plan->work.skipped.ok > 0),
                                      .disk_waits = xcalloc(plan->def->tasks.count, 1)};
    recall_failures(completion);
    return completion;
}

void completion_close(struct completion *completion)
{
    if (completion)
        free(completion->disk_waits);
    free(completion);
}

/* What learned sizing suggests after the attempt ran out of this resource; else 0. */
static int64_t learned_step(struct completion *completion, uint32_t task,
                            const struct attempt *last, enum resource which)
{
    bool of_mem = which == RESOURCE_MEM;
    if (last->status != (of_mem ? STATUS_OUT_OF_MEMORY : STATUS_TIMEOUT))
        return 0;
    int64_t used = MAX(request_get(last->request, which), of_mem ? last->usage.peak_mem_bytes : 0);
    return autosize_next(completion->autosize, task, which, used, last->usage.elapsed_s, false);
}

/* Decides what follows a failure, and records it. The caller frees the decision. */
static struct decision decide(struct completion *completion, uint32_t task,
                              const struct history *history)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    struct decision decision = {0};
    struct retry_case failed = plan_retry_case(completion->plan, task, &sizing);
    failed.learned_mem_bytes = learned_step(completion, task, history->last, RESOURCE_MEM);
    failed.learned_time_s = learned_step(completion, task, history->last, RESOURCE_TIME);
    retry_decide(queue_recovery(completion->queue), &failed, &decision);
    if (completion->stdin_was_read && (decision.verb == NEXT_RETRY || decision.verb == NEXT_WAIT)) {
        decision.verb = NEXT_NOTHING;
        str_set(&decision.reason,
                str_dup("not retried: its standard input was read, and cannot be again"));
    }
    session_record(
        completion->session,
        &(struct event){.kind = EVENT_DECISION, .id = history->id, .decided.decision = decision});
    return decision;
}

/* The tasks of a batch whose attempt has ended, the leader first. */
struct ended_batch {
    uint32_t *tasks;
    size_t count;
    const struct history *leader;
};

/* Records the same of each, from that position on. */
static void record_for_members(struct completion *completion, const struct ended_batch *batch,
                               size_t from, struct event event)
{
    for (size_t i = from; i < batch->count; i++) {
        event.id = completion->plan->def->tasks.items[batch->tasks[i]].id;
        session_record(completion->session, &event);
    }
}

/* The failure is no member's own yet, so it counts against none. The first half goes first, which
 * finds a command that always fails after a few runs. */
static void halve(struct completion *completion, const struct ended_batch *batch)
{
    const struct attempt *failed = batch->leader->last;
    AUTO(str_free) char *why = batching_why_halved(failed);
    record_for_members(completion, batch, 0, (struct event){.kind = EVENT_REDO, .why = why});
    size_t cuts[] = {0, (batch->count + 1) / 2, batch->count};
    for (size_t i = 2; i--;) {
        const uint32_t *half = batch->tasks + cuts[i];
        size_t count = cuts[i + 1] - cuts[i];
        struct request request = batching_request_of_half(completion->plan->def, failed,
                                                          batch->tasks, batch->count, half, count);
        queue_retry_batch(completion->queue, half, count, &request);
    }
}

static void settle_members(struct completion *completion, const struct ended_batch *batch,
                           bool recorded)
{
    for (size_t i = 0; i < batch->count; i++) {
        const char *id = completion->plan->def->tasks.items[batch->tasks[i]].id;
        if (recorded)
            judge_halt(completion, batch->tasks[i], ledger_find(completion->plan->ledger, id));
        queue_settle(completion->queue, batch->tasks[i], true);
    }
}

static bool handle_batch(struct completion *completion, struct attempt_spec *attempt,
                         struct end_report report)
{
    AUTO(retry_decision_free) struct decision decision = {0};
    AUTO(ptr_free) uint32_t *tasks = xcalloc(attempt->batch.count, sizeof *tasks);
    struct ended_batch batch = {tasks, attempt->batch.count,
                                ledger_find(completion->plan->ledger, attempt->task->id)};
    for (size_t i = 0; i < batch.count; i++)
        tasks[i] = queue_task_at(completion->queue, attempt, i);
    queue_finish(completion->queue, attempt);
    bool recorded = batch.leader->status != STATUS_RUNNING;
    enum batch_fate fate = batching_fate(completion->plan->ledger, batch.leader);
    if (fate == BATCH_EDITED)
        decision = (struct decision){.request = *batch.leader->last->request,
                                     .reason = str_dup(BATCH_EDITED_REASON)};
    else if (recorded && batch.leader->status != STATUS_OK && fate != BATCH_HALVED)
        decision = decide(completion, *tasks, batch.leader);
    if (fate == BATCH_HALVED || (fate == BATCH_GROWS && decision.verb != NEXT_RETRY)) {
        halve(completion, &batch);
        return false;
    }
    if (decision.reason)
        record_for_members(completion, &batch, fate != BATCH_EDITED,
                           (struct event){.kind = EVENT_DECISION, .decided.decision = decision});
    bool waits = decision.verb == NEXT_WAIT && report.disk_full;
    bool again =
        decision.verb == NEXT_RETRY || (waits && completion->disk_waits[*tasks]++ < MAX_DISK_WAITS);
    if (again && !session_is_stopping(completion->session))
        queue_retry_batch(completion->queue, tasks, batch.count, &decision.request);
    else
        settle_members(completion, &batch, recorded);
    return waits;
}

bool completion_handle(struct completion *completion, struct attempt_spec *attempt,
                       struct end_report report)
{
    if (attempt->batch.count > 1)
        return handle_batch(completion, attempt, report);
    AUTO(retry_decision_free) struct decision decision = {0};
    uint32_t task = queue_task_of(completion->queue, attempt);
    const struct history *history = ledger_find(completion->plan->ledger, attempt->task->id);
    bool recorded = history->status != STATUS_RUNNING; /* else the journal has failed */
    completion->stdin_was_read |= report.read_stdin;
    queue_finish(completion->queue, attempt);
    if (recorded && history->status != STATUS_OK)
        decision = decide(completion, task, history);
    /* Waiting makes sense only for a shortage that can be seen to pass. */
    bool waits = decision.verb == NEXT_WAIT && report.disk_full;
    bool again =
        decision.verb == NEXT_RETRY || (waits && completion->disk_waits[task]++ < MAX_DISK_WAITS);
    if (again && !session_is_stopping(completion->session)) {
        queue_retry(completion->queue, task, &decision.request);
        return waits;
    }
    if (recorded)
        judge_halt(completion, task, history);
    queue_settle(completion->queue, task, true);
    return waits;
}

bool completion_may_halt(const struct completion *completion)
{
    const struct halt *halt = &completion->halt;
    return !halt->limit && !halt->cleared && halt->alike > 0;
}
