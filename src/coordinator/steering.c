#include "coordinator/steering.h"

#include "base/clock.h"
#include "plan/batching.h"
#include "policy/resume.h"
#include "store/handovers.h"

#define LOOK_INTERVAL_S 0.5

struct steering {
    struct stage *stage;
    struct queue *queue;
    struct session *session;
    struct cancellations *cancellations;
    uint32_t answered; /* handovers */
    double look_at_s;
};

struct steering *steering_open(struct stage *stage, struct queue *queue, struct session *session)
{
    struct steering *self = xmalloc(sizeof *self);
    *self = (struct steering){
        stage, queue, session,
        .cancellations = cancellations_open(stage->plan->ledger, queue_recovery(queue)->first_run)};
    return self;
}

void steering_close(struct steering *self)
{
    if (self)
        cancellations_close(self->cancellations);
    free(self);
}

/* Refuses a new budget that cannot be kept. A budget needs each request to have limits, and the
 * requests cannot change now. */
static bool check_budget(const struct plan *plan, const struct caps *caps, struct error *err)
{
    for (size_t i = 0; caps_have_budget(caps) && i < plan->work.count; i++) {
        const struct planned *item = &plan->work.items[i];
        if (item->feasible && !plan_check_budget(plan, item, caps, err))
            return false;
    }
    return true;
}

/* Decides about a settled task as a new run would. Returns whether it runs again. */
static bool reconsider(const struct steering *self, const struct recovery *recovery, uint32_t task)
{
    const struct plan *plan = self->stage->plan;
    const struct history *history = ledger_find(plan->ledger, plan->def->tasks.items[task].id);
    if (!history)
        return false;
    if (queue_is_over_budget(self->queue, task)) {
        const struct decision *held = replay_decision(history, history_next_n(history) - 1);
        if (held)
            queue_revive(self->queue, task, &held->request);
        return held != NULL;
    }
    if (!status_is_failure(queue_status(self->queue, task)) || !history_outcome(history) ||
        history->status != history->last->status || plan->choices[task] == CHOICE_WAIT ||
        (history->decision && str_equal(history->decision->reason, BATCH_EDITED_REASON)))
        return false;
    AUTO(sizing_free) struct sizing sizing = {0};
    struct resume_case failed = {plan_retry_case(plan, task, &sizing), *history->last->request,
                                 .disk_has_room = recovery->spec->retry_failed};
    struct resumption resumption = {0};
    resume_decide(recovery, &failed, &resumption);
    session_record(self->session, &(struct event){.kind = EVENT_DECISION,
                                                  .id = history->id,
                                                  .decided.decision = resumption.decision});
    if (resumption.run)
        queue_revive(self->queue, task, &resumption.decision.request);
    retry_decision_free(&resumption.decision);
    return resumption.run;
}

/* Returns how many tasks run again. */
static int64_t apply(struct steering *self, const struct spec *given, const struct caps *caps)
{
    struct stage *stage = self->stage;
    job_builder_set_caps(planner_builder(stage->planner), caps);
    if (settings_find(&given->given, "jobs"))
        stage->spec.jobs = given->jobs;
    queue_follow_caps(self->queue);

    struct spec spec = stage->spec; /* shares all that it points to */
    spec.rerun = false;
    spec.retry_failed = given->retry_failed;
    struct recovery recovery = *queue_recovery(self->queue);
    recovery.spec = &spec;
    int64_t count = 0;
    for (uint32_t task = 0; task < stage->plan->def->tasks.count; task++)
        count += reconsider(self, &recovery, task);
    return count;
}

/* Sets *answer to what came of it, or returns false. */
static bool obey(struct steering *self, const struct strvec *words, char **answer,
                 struct error *err)
{
    const struct stage *stage = self->stage;
    AUTO(invocation_free) struct invocation call = {0};
    if (!args_parse((int)words->count, words->items, &call, err))
        return false;
    if (settings_find(&call.spec.given, "jobs") && stage->spec.jobs == 0)
        return error_set(err, "-j cannot change in a run that was started with -j 0");
    if (settings_find(&call.spec.given, "jobs") && stage->spec.on != ON_LOCAL)
        call.spec.caps.jobs = MAX(call.spec.jobs, 0);
    struct caps caps = caps_merge(&call.spec.caps, &stage->plan->def->caps);
    if (!check_budget(stage->plan, &caps, err))
        return false;
    int64_t again = apply(self, &call.spec, &caps);
    AUTO(str_free)
    char *flags = strvec_join(&(struct strvec){words->items + 2, words->count - 2}, " ");
    *answer = again ? str_printf("took %s, and retries %s task%s", flags, show_count(again).text,
                                 plural(again))
                    : str_printf("took %s", flags);
    return true;
}

static bool answer_next(struct steering *self)
{
    AUTO(strvec_free) struct strvec words = {0};
    AUTO(error_clear) struct error err = {0};
    AUTO(str_free) char *answer = NULL;
    strvec_split(&words, "snug resume", ' ');
    if (!handovers_read(ledger_rundir(self->stage->plan->ledger), session_run_number(self->session),
                        self->answered + 1, &words))
        return false;
    bool obeyed = obey(self, &words, &answer, &err);
    session_record(self->session, &(struct event){.kind = EVENT_HANDOVER,
                                                  .why = obeyed ? answer : err.what,
                                                  .handover = {++self->answered, !obeyed,
                                                               self->stage->plan->def->caps}});
    if (obeyed)
        session_notice(self->session, "%s: %s", self->stage->spec.name, answer);
    return true;
}

void steering_poll(struct steering *self)
{
    double now_s = clock_now_s();
    if (now_s < self->look_at_s)
        return;
    self->look_at_s = now_s + LOOK_INTERVAL_S;
    queue_cancel(self->queue, self->cancellations, cancellations_poll(self->cancellations));
    while (!session_is_stopping(self->session) && answer_next(self))
        continue;
}
