#include "cli/round.h"

#include "cli/watch.h"
#include "store/command_line.h"

struct stage_result round_as_first_command(const struct strvec *words,
                                           const struct round_host *host, uint32_t orders_run,
                                           struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    AUTO(strvec_free) struct strvec line = {0};
    if (!own_job_open(&job, words, err))
        return (struct stage_result){.status = own_job_refusal(err)};
    command_line_read(job.ledger, ledger_latest(job.ledger), true, &line);
    struct invocation first = {.argc = (int)line.count, .argv = line.items};
    struct presenter presenter = watch_presenter(&first);
    return round_run(&job, host, orders_run, &presenter, err);
}
