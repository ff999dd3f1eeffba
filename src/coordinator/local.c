#include "coordinator/local.h"

#include "agent/agent.h"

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

void local_run(const struct coordinator *run)
{
    static const struct source_ops ops = {take,  started, ended,    give_back,
                                          leave, suggest, may_grow, tick};
    if (queue_left(run->queue))
        agent_run(&(struct agent_setup){.def = run->plan->def,
                                        .ledger = run->plan->ledger,
                                        .session = run->session,
                                        .source = {&ops, (void *)run},
                                        .work = queue_left(run->queue),
                                        .pass_stdin = run->setup->pass_stdin});
}
