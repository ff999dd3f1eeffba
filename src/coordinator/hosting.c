#include "coordinator/hosting.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/job_agent.h"
#include "agent/nodes.h"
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

static bool can_host(const struct own_job *job)
{
    const struct spec *spec = &job->settings.spec;
    return spec->detach && !scheduler_find(spec->on)->coordinator_is_one_job;
}

static int await_exit(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}

/* The launcher of the agents takes the place of its process, so it gets one of its own. */
static int run_launcher(const struct strvec *node_words, struct error *err)
{
    pid_t child = fork();
    return child > 0 ? await_exit(child) : nodes_start_agents(node_words, err);
}

/* Runs the job's one agent, or with `node_words` those of all its nodes, beside the process that
 * waits for offers. */
static int run_agents(struct own_job *job, const struct strvec *words,
                      const struct strvec *node_words, round_coordinator *coordinate,
                      struct error *err)
{
    int ends[2];
    if (!can_host(job) || pipe2(ends, O_CLOEXEC) != 0)
        return node_words ? nodes_start_agents(node_words, err) : job_agent_run(job, err);
    pid_t child = fork();
    close(ends[child == 0]);
    AUTO(fd_close) int own_end = ends[child != 0];
    if (child == 0)
        return wait_for_offers(job, words, own_end, coordinate, err);
    int status = node_words ? run_launcher(node_words, err) : job_agent_run(job, err);
    fd_close(&own_end);
    if (child > 0)
        await_exit(child);
    return status;
}

int hosting_run_job(const struct strvec *words, round_coordinator *coordinate, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    return own_job_open(&job, words, err) ? run_agents(&job, words, NULL, coordinate, err)
                                          : own_job_refusal(err);
}

int hosting_run_nodes(const struct strvec *words, round_coordinator *coordinate, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    AUTO(strvec_free) struct strvec own = {0};
    nodes_first_agent_words(words, &own);
    return own_job_open(&job, &own, err) ? run_agents(&job, &own, words, coordinate, err)
                                         : own_job_refusal(err);
}
