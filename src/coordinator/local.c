#include "coordinator/local.h"

#include "agent/agent.h"
#include "agent/users_job.h"
#include "coordinator/cluster_run.h"

static struct queue *queue_of(void *context)
{
    return ((const struct coordinator *)context)->queue;
}

static enum supply take(void *context, struct attempt_spec **attempt)
{
    return queue_take(queue_of(context), attempt);
}

static void started(void *context, struct attempt_spec *attempt)
{
    queue_mark(queue_of(context), attempt, STATUS_RUNNING);
}

static bool ended(void *context, struct attempt_spec *attempt, struct end_report report)
{
    const struct coordinator *run = context;
    return completion_handle(run->completion, attempt, report);
}

static void give_back(void *context, struct attempt_spec *attempt)
{
    queue_give_back(queue_of(context), attempt);
}

static void leave(void *context, struct attempt_spec *attempt)
{
    queue_drop(queue_of(context), attempt);
}

static int64_t suggest(void *context, const struct attempt_spec *attempt, enum resource which,
                       int64_t amount, double elapsed_s)
{
    const struct coordinator *run = context;
    return autosize_next(run->autosize, queue_task_of(run->queue, attempt), which, amount,
                         elapsed_s, true);
}

static bool may_grow(void *context, struct attempt_spec *attempt, const struct request *limits)
{
    return queue_may_grow(queue_of(context), attempt, limits);
}

static void tick(void *context, int64_t mem_in_use_bytes, const char *waiting_for)
{
    coordinator_report(context, mem_in_use_bytes, waiting_for);
}

/* Returns whether it has made the attempts on all nodes of the user's job. */
static bool run_on_nodes(const struct coordinator *run)
{
    const struct job_def *def = run->plan->def;
    uint32_t nodes = queue_left(run->queue) > 1 ? users_job_nodes(def) : 1;
    if (nodes == 1)
        return false;
    if (caps_have_budget(&def->caps)) {
        session_notice(run->session,
                       "warning: with a budget, only one of this job's %u nodes is "
                       "used; '--budget none' uses all",
                       nodes);
        return false;
    }
    session_notice(run->session, "using %u nodes of this job", nodes);
    struct scheduler *scheduler = users_job_open();
    cluster_run_with(run, scheduler);
    users_job_close(scheduler);
    return true;
}

void local_run(const struct coordinator *run)
{
    static const struct source_ops ops = {.take = take,
                                          .started = started,
                                          .ended = ended,
                                          .give_back = give_back,
                                          .leave = leave,
                                          .suggest = suggest,
                                          .may_grow = may_grow,
                                          .tick = tick};
    if (!queue_left(run->queue) || run_on_nodes(run))
        return;
    /* A handover may bring tasks back just as the agent leaves. */
    while (queue_left(run->queue) && !session_is_stopping(run->session))
        agent_run(&(struct agent_setup){.def = run->plan->def,
                                        .ledger = run->plan->ledger,
                                        .session = run->session,
                                        .source = {&ops, (void *)run},
                                        .work = queue_left(run->queue),
                                        .pass_stdin = run->setup->pass_stdin});
}
