#include "scheduler/scheduler.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/show.h"
#include "scheduler/pbs.h"
#include "scheduler/slurm.h"
#include "scheduler/tool.h"
#include "scheduler/words.h"

const char *scheduler_title(enum backend kind)
{
    return kind == ON_SLURM ? "Slurm" : kind == ON_PBS ? "PBS" : "this machine";
}

static bool is_installed(const char *program)
{
    AUTO(str_free) char *path = path_find_program(program, NULL);
    return path != NULL;
}

/* A distribution's Slurm package may be installed on a machine that belongs to no cluster. */
static bool has_slurm(void)
{
    static const char *const files[] = {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
                                        "/run/slurm/conf/slurm.conf"};
    AUTO(str_free) char *path = path_find_program("sbatch", NULL);
    bool configured = getenv("SLURM_CONF") || getenv("SLURM_CONF_SERVER");
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        configured |= access(files[i], F_OK) == 0;
    return path &&
           (configured || !(str_equal(path, "/usr/bin/sbatch") || str_equal(path, "/bin/sbatch")));
}

enum backend scheduler_detect(void)
{
    return has_slurm() ? ON_SLURM : is_installed("qsub") ? ON_PBS : ON_LOCAL;
}

/* Torque and Grid Engine have a qsub too, whose flags and exit codes mean other things. */
static bool check_flavour(struct scheduler *scheduler, struct error *err)
{
    AUTO(reply_free) struct reply reply = {0};
    tool_ask(scheduler, &reply, NULL, "qstat", "--version", NULL);
    AUTO(str_free)
    char *text = str_printf("%s%s", strbuf_text(&reply.out), strbuf_text(&reply.err));
    if (strstr(text, "pbs_version"))
        return true;
    if (*text)
        error_note(err, "qstat --version says: %.*s", (int)MIN(strcspn(text, "\n"), 200), text);
    error_hint(err, "run snug inside your own array job, with --shard INDEX/N");
    if (!strcasestr(text, "version: "))
        return error_set(err, "this qstat is not that of OpenPBS or PBS Professional");
    error_note(err, "its flags and exit codes mean other things than those of OpenPBS and PBS "
                    "Professional");
    return error_set(err, "this cluster runs Torque, which --on pbs does not support");
}

struct scheduler scheduler_of(enum backend kind)
{
    return (struct scheduler){.ops = kind == ON_PBS ? &pbs_ops : &slurm_ops, .kind = kind};
}

bool scheduler_open(struct scheduler *scheduler, enum backend kind, struct error *err)
{
    const char *program = kind == ON_PBS ? "qsub" : "sbatch";
    *scheduler = scheduler_of(kind);
    if (is_installed(program))
        return kind != ON_PBS || check_flavour(scheduler, err);
    if (scheduler_detect() != ON_LOCAL)
        error_hint(err, "this host has %s: use --on %s", scheduler_title(scheduler_detect()),
                   kind == ON_PBS ? "slurm" : "pbs");
    else
        error_hint(err, "run this on the cluster's login node, with the scheduler's module loaded");
    return error_set(err, "cannot reach %s: there is no '%s' on PATH", scheduler_title(kind),
                     program);
}

static int64_t within(int64_t amount, int64_t limit)
{
    return limit > 0 && (amount == 0 || limit < amount) ? limit : amount;
}

bool scheduler_site(const struct spec *spec, struct site *site, struct error *err)
{
    struct scheduler scheduler;
    AUTO(site_limits_free) struct site_limits limits = {0};
    if (!scheduler_open(&scheduler, spec->on, err))
        return false;
    const char *title = scheduler_title(spec->on);
    if (!scheduler.ops->describe(&scheduler, spec, site, &limits, err)) {
        error_hint(err, "try again when %s answers, or describe the nodes with --site", title);
        return false;
    }
    site->discovered = true;
    site->source =
        limits.job_source ? str_printf("%s, under %s", title, limits.job_source) : str_dup(title);
    for (size_t i = 0; i < site->tier_count; i++) {
        struct tier *tier = &site->tiers[i];
        tier->mem_bytes = within(tier->mem_bytes, limits.job.mem_bytes);
        tier->max_time_s = within(tier->max_time_s, limits.job.time_s);
        tier->cpus = (int32_t)within(tier->cpus, limits.job.cpus);
        tier->gpus = tier->gpus ? (int32_t)within(tier->gpus, limits.job.gpus) : 0;
    }
    if (site->tier_count > 0)
        return true;
    error_hint(err, "'snug site' lists what you can use; --site describes it by hand");
    if (spec->partition)
        return error_set(err, "%s has no %s '%s', or no node in it", title,
                         spec->on == ON_PBS ? "queue" : "partition", spec->partition);
    return error_set(err, "%s reports no node that you can use", title);
}

char *scheduler_job_id(enum backend kind, const char *id, int32_t index)
{
    const char *brackets = strstr(id, "[]");
    if (index == NO_INDEX || (kind == ON_PBS && !brackets))
        return str_dup(id);
    if (kind == ON_PBS)
        return str_printf("%.*s[%d]%s", (int)(brackets - id), id, index, brackets + 2);
    return str_printf("%s_%d", id, index);
}

static int64_t number_in(const char *variable)
{
    return MIN(words_number(getenv(variable)), INT32_MAX);
}

static void read_slurm_job(struct enclosing_job *job)
{
    bool element = number_in("SLURM_ARRAY_JOB_ID") > 0 && number_in("SLURM_ARRAY_TASK_ID") >= 0;
    job->kind = ON_SLURM;
    job->index = (int32_t)number_in("SLURM_ARRAY_TASK_ID");
    if (element)
        snprintf(job->id, sizeof job->id, "%d_%d", (int)number_in("SLURM_ARRAY_JOB_ID"),
                 job->index);
    else
        snprintf(job->id, sizeof job->id, "%d", (int)number_in("SLURM_JOB_ID"));
    job->cpus = (int32_t)MAX(number_in("SLURM_CPUS_ON_NODE"), 0);
    int64_t mib = number_in("SLURM_MEM_PER_NODE");
    if (mib <= 0)
        mib = MIN(MAX(number_in("SLURM_MEM_PER_CPU"), 0) * job->cpus, INT32_MAX);
    job->mem_bytes = mib * MIB;
}

struct enclosing_job scheduler_enclosing_job(void)
{
    struct enclosing_job job = {.kind = ON_LOCAL, .index = NO_INDEX};
    if (number_in("SLURM_JOB_ID") > 0) {
        read_slurm_job(&job);
    } else if (number_in("PBS_JOBID") >= 0) {
        job.kind = ON_PBS;
        job.index = (int32_t)number_in("PBS_ARRAY_INDEX");
        job.cpus = (int32_t)MAX(number_in("NCPUS"), 0);
        snprintf(job.id, sizeof job.id, "%s", getenv("PBS_JOBID"));
    }
    return job;
}

static void ask_slurm_time(const char *id, double *left_s, double *length_s)
{
    int64_t start_s = words_number(getenv("SLURM_JOB_START_TIME"));
    int64_t end_s = words_number(getenv("SLURM_JOB_END_TIME"));
    if (start_s > 0 && end_s > start_s) {
        *left_s = MAX((double)end_s - clock_wall_s(), 0);
        *length_s = (double)(end_s - start_s);
        return;
    }
    struct scheduler scheduler = scheduler_of(ON_SLURM);
    AUTO(reply_free) struct reply reply = {0};
    tool_ask(&scheduler, &reply, NULL, "squeue", "-h", "-j", id, "-o", "%L|%l", NULL);
    char *bar = reply.out.data ? strchr(reply.out.data, '|') : NULL;
    if (!bar)
        return;
    *bar = '\0';
    *left_s = (double)words_duration_s(reply.out.data);
    *length_s = (double)words_duration_s(str_trim(bar + 1));
}

static void ask_pbs_time(const char *id, double *left_s, double *length_s)
{
    struct scheduler scheduler = scheduler_of(ON_PBS);
    AUTO(reply_free) struct reply reply = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    tool_ask(&scheduler, &reply, NULL, "qstat", "-f", "-w", id, NULL);
    pbs_read_jobs(strbuf_text(&reply.out), &rows);
    if (rows.count != 1)
        return;
    *length_s = (double)rows.items[0].request.time_s;
    *left_s = MAX(*length_s - MAX(rows.items[0].usage.elapsed_s, 0), 0);
}

bool scheduler_job_time(const struct enclosing_job *job, double *left_s, double *length_s)
{
    *left_s = *length_s = -1;
    if (job->kind != ON_LOCAL)
        (job->kind == ON_PBS ? ask_pbs_time : ask_slurm_time)(job->id, left_s, length_s);
    return *left_s >= 0 && *length_s > 0;
}

size_t site_limits_array_size(const struct site_limits *limits)
{
    return limits->array_size ? limits->array_size : 1000;
}

void site_limits_free(struct site_limits *limits)
{
    str_set(&limits->job_source, NULL);
}
