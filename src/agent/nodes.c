#include "agent/nodes.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

#include "agent/job_agent.h"
#include "base/clock.h"
#include "os/own_program.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"
#include "store/private_files.h"

enum { OWN_JOB_WORDS = 7 };

uint32_t nodes_first_agent_words(const struct strvec *words, struct strvec *own)
{
    int64_t count = 0, index = 0;
    if (words->count <= OWN_JOB_WORDS || !str_to_int(words->items[OWN_JOB_WORDS - 1], &count) ||
        !str_to_int(words->items[OWN_JOB_WORDS], &index) || count < 1 || count > INT32_MAX ||
        index < 0 || index > INT32_MAX)
        return 0;
    for (size_t i = 0; i < OWN_JOB_WORDS - 1; i++)
        strvec_push(own, words->items[i]);
    strvec_take(own, str_printf("%" PRId64, index * count));
    return (uint32_t)count;
}

/* Opens the job's first number. The words may be followed by others. */
static bool open_first(struct own_job *job, const struct strvec *words, uint32_t *agents,
                       struct error *err)
{
    AUTO(strvec_free) struct strvec own = {0};
    *agents = nodes_first_agent_words(words, &own);
    job->has_neighbours = true;
    return own_job_open(job, &own, err) && *agents;
}

static char *environment_suffix(const struct own_job *job)
{
    return str_printf("%u.environment", job->number);
}

/* Writes our environment to a private file, for the agents on the other nodes. Not every scheduler
 * passes on what --setup or the user's script has set. */
static bool save_environment(const struct own_job *job, struct error *err)
{
    AUTO(str_free) char *suffix = environment_suffix(job);
    return private_file_write_words(ledger_rundir(job->ledger), job->run_number, suffix, environ,
                                    err);
}

static bool describes_node(const char *name, const struct scheduler_ops *ops)
{
    static const char *const names[] = {
        "HOSTNAME",          "TMPDIR", "NCPUS", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (str_equal(name, names[i]))
            return true;
    return ops && strncasecmp(name, ops->name, strlen(ops->name)) == 0;
}

static void load_environment(const struct own_job *job)
{
    AUTO(strvec_free) struct strvec saved = {0};
    AUTO(str_free) char *suffix = environment_suffix(job);
    const struct scheduler_ops *ops = scheduler_enclosing_job().ops;
    private_file_read_words(ledger_rundir(job->ledger), job->run_number, suffix, &saved);
    for (size_t i = 0; i < saved.count; i++) {
        char *value = saved.items[i], *name = strsep(&value, "=");
        if (value && !describes_node(name, ops))
            setenv(name, value, 1);
    }
}

int nodes_start_agents(const struct strvec *words, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    AUTO(strvec_free) struct strvec argv = {0};
    struct enclosing_job around = scheduler_enclosing_job();
    uint32_t agents;
    if (!open_first(&job, words, &agents, err) || !save_environment(&job, err))
        return own_job_refusal(err);
    around.nodes = MIN(around.nodes, (int32_t)agents);
    if (around.ops && around.ops->on_each_node)
        around.ops->on_each_node(&around, &argv);
    strvec_take(&argv, realpath(own_program_path(), NULL) ?: str_dup("snug"));
    strvec_push(&argv, "_node");
    strvec_extend(&argv, words);
    strvec_take(&argv, getcwd(NULL, 0) ?: str_dup("."));
    execvp(argv.items[0], argv.items);
    error_write_errno(err, "cannot run '%s'", argv.items[0]);
    return JOB_EXIT_UNFIT;
}

int nodes_run_agent(const struct strvec *words, struct error *err)
{
    AUTO(own_job_close) struct own_job job = {0};
    uint32_t agents;
    if (words->count == OWN_JOB_WORDS + 2 && chdir(words->items[OWN_JOB_WORDS + 1]) != 0) {
        error_write_errno(err, "this node cannot enter '%s'", words->items[OWN_JOB_WORDS + 1]);
        return JOB_EXIT_UNSEEN;
    }
    if (!open_first(&job, words, &agents, err))
        return own_job_refusal(err);
    load_environment(&job);
    /* Each node begins its search elsewhere, so that few of them try the same numbers. */
    double seed[] = {clock_wall_s(), getpid()};
    uint32_t first = job.number, offset = (uint32_t)(XXH3_64bits(seed, sizeof seed) % agents);
    int status = JOB_EXIT_SECOND_COPY;
    for (uint32_t i = 0; i < agents && status == JOB_EXIT_SECOND_COPY; i++) {
        error_clear(err);
        job.number = first + (offset + i) % agents;
        status = job_agent_run(&job, err);
    }
    return status;
}
