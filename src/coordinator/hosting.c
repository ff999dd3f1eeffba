#include "coordinator/hosting.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/job_agent.h"
#include "os/file.h"
#include "scheduler/scheduler.h"
#include "store/detach_files.h"

enum { LOOK_MS = 500 };

/* It looks once more after the agent has ended, so that the last job ends the run. */
static int wait_for_offers(const struct own_job *job, const struct strvec *words, int agent_fd,
                           round_coordinator *coordinate, struct error *err)
{
    struct round_host host = {agent_fd, job->run_number, job->number};
    uint32_t seen = 0, orders_run;
    for (bool has_ended = false; !has_ended;) {
        has_ended = round_host_await_end(&host, seen ? LOOK_MS : LOOK_MS / 5);
        if (!detach_files_take(ledger_rundir(job->ledger), job->settings_run, &seen, &orders_run))
            continue;
        struct stage_result result = coordinate(words, &host, orders_run, err);
        if (!result.detached || round_host_await_end(&host, 0))
            return result.status;
    }
    return EXIT_SUCCESS;
}

int hosting_run_job(const struct strvec *words, round_coordinator *coordinate, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    if (!own_job_open(&job, words, err))
        return own_job_refusal(err);
    const struct spec *spec = &job.settings.spec;
    int ends[2];
    if (!spec->detach || scheduler_find(spec->on)->coordinator_is_one_job ||
        pipe2(ends, O_CLOEXEC) != 0)
        return job_agent_run(&job, err);
    pid_t child = fork();
    close(ends[child == 0]);
    AUTO(fd_close) int own_end = ends[child != 0];
    if (child == 0)
        return wait_for_offers(&job, words, own_end, coordinate, err);
    int status = job_agent_run(&job, err);
    fd_close(&own_end);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
