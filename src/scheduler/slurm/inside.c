/* What a process can learn and do inside a Slurm job. */
#include "base/clock.h"
#include "base/show.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"
#include "scheduler/slurm/slurm.h"

/* Whether srun started this process. The numbers of the batch step and of salloc's interactive one
 * are above INT32_MAX. */
static bool is_in_step(void)
{
    int64_t step = parse_number(getenv("SLURM_STEP_ID"));
    return step >= 0 && step <= INT32_MAX;
}

/* A step is one of several tasks on the node, and has only its own share. */
static bool is_step(void)
{
    int64_t step = parse_number(getenv("SLURM_STEP_ID"));
    return step >= 0 && step <= INT32_MAX;
}

static int32_t own_cpus(void)
{
    int32_t share = is_step() ? parse_variable("SLURM_CPUS_PER_TASK") : 0;
    return share ? share : parse_variable("SLURM_CPUS_ON_NODE");
}

bool slurm_enclosing(struct enclosing_job *job)
{
    int32_t id = parse_variable("SLURM_JOB_ID"), array = parse_variable("SLURM_ARRAY_JOB_ID");
    if (!id)
        return false;
    if (array && getenv("SLURM_ARRAY_TASK_ID"))
        snprintf(job->id, sizeof job->id, "%d_%d", array, parse_variable("SLURM_ARRAY_TASK_ID"));
    else
        snprintf(job->id, sizeof job->id, "%d", id);
    job->cluster = getenv("SLURM_CLUSTER_NAME");
    job->nodes = MAX(parse_variable("SLURM_JOB_NUM_NODES"), 1);
    job->is_step = is_step();
    job->cpus = own_cpus();
    int64_t mib = parse_variable("SLURM_MEM_PER_NODE");
    if (!mib)
        mib = MIN((int64_t)parse_variable("SLURM_MEM_PER_CPU") * job->cpus, INT32_MAX);
    job->mem_bytes = mib * MIB;
    return true;
}

/* From 26.05, a job's cgroup v2 is no longer named after its id. */
bool slurm_is_job_cgroup(const char *dir)
{
    return strstr(dir, "/job_") || strstr(dir, "slurmstepd.scope/");
}

/* The variables exist from Slurm 23.02 on. */
void slurm_time_left(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                     double *length_s)
{
    int64_t start_s = parse_number(getenv("SLURM_JOB_START_TIME"));
    int64_t end_s = parse_number(getenv("SLURM_JOB_END_TIME"));
    if (start_s > 0 && end_s > start_s) {
        *left_s = MAX((double)end_s - clock_wall_s(), 0);
        *length_s = (double)(end_s - start_s);
        return;
    }
    AUTO(process_result_free) struct process_result reply = {0};
    client_ask(self, &reply, NULL, "squeue", "-h", "-j", job->id, "-o", "%L|%l", NULL);
    char *bar = reply.out.data ? strchr(reply.out.data, '|') : NULL;
    if (!bar)
        return;
    *bar = '\0';
    *left_s = (double)parse_duration_s(reply.out.data);
    *length_s = (double)parse_duration_s(str_trim(bar + 1));
}

/* At the start of a preemption's GraceTime, Slurm signals a job's steps but not its script. */
void slurm_where_warned(struct strvec *argv)
{
    const char *node = getenv("SLURMD_NODENAME");
    if (is_in_step() || !node)
        return;
    strvec_split(argv,
                 "srun --job-name=snug-watch --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 "
                 "--cpus-per-task=1 --mem=0 --gres=none --mpi=none --export=ALL",
                 ' ');
    strvec_take(argv, str_printf("--nodelist=%s", node));
}

/* --overlap leaves the job's cores free for steps that tasks start themselves. */
void slurm_on_each_node(const struct enclosing_job *job, struct strvec *argv)
{
    strvec_split(
        argv,
        "srun --overlap --whole --ntasks-per-node=1 --cpu-bind=none --mpi=none --export=ALL "
        "--no-kill --kill-on-bad-exit=0 --wait=0",
        ' ');
    strvec_take(argv, str_printf("--nodes=%d", job->nodes));
    strvec_take(argv, str_printf("--ntasks=%d", job->nodes));
    strvec_split(argv, "env -u SLURM_CPUS_PER_TASK", ' '); /* the command has the whole node */
}
