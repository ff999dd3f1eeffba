#include "agent/users_job.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "host/machine.h"
#include "host/spawn.h"
#include "os/file.h"
#include "os/own_program.h"
#include "scheduler/script.h"

struct users_job {
    struct scheduler scheduler; /* first, so that the rest is found from it */
    struct scheduler_ops ops;
    struct enclosing_job around;
    char *name; /* of the last submission, or NULL */
    pid_t pid;  /* of its process; 0 once that has ended, with: */
    int status;
};

uint32_t users_job_nodes(const struct job_def *def)
{
    const struct spec *spec = def->spec;
    struct enclosing_job job = scheduler_enclosing_job();
    if (!job.ops || !job.ops->on_each_node || job.is_step || spec->shard.count > 1 || !spec->jobs ||
        def->starts_steps || spec->request[RESOURCE_RANKS].text ||
        spec->request[RESOURCE_NODES].text)
        return 1;
    int64_t nodes = MIN(job.nodes, spec->allocation.nodes ?: INT32_MAX);
    return (uint32_t)(spec->jobs > 0 ? MIN(nodes, spec->jobs) : nodes);
}

struct request users_job_node_size(const struct job_def *def)
{
    struct machine host;
    machine_read(&host);
    struct request size = {.cpus = host.cpus, .mem_bytes = host.mem_bytes};
    for (size_t i = 0; i < def->site->tier_count; i++)
        size.gpus = MAX(size.gpus, def->site->tiers[i].gpus);
    return size;
}

static bool is_running(struct users_job *self)
{
    if (self->pid && waitpid(self->pid, &self->status, WNOHANG) != 0)
        self->pid = 0;
    return self->pid != 0;
}

/* It has a session of its own, so that Ctrl-C reaches the agents only through the run directory. */
static enum submit_result submit(struct scheduler *scheduler, const struct job_spec *job, char **id,
                                 struct error *err)
{
    struct users_job *self = (struct users_job *)scheduler;
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(str_free) char *log_path = script_log_path(job->log_stem, 0);
    AUTO(fd_close) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO(fd_close) int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    own_program_add_words(&argv, "snug");
    for (size_t i = 1; i < job->command->count; i++)
        strvec_push(&argv, job->command->items[i]);
    strvec_push(&argv, "0");
    is_running(self);
    struct spawn spawn = {.program = "/proc/self/exe", .argv = argv.items, .own_session = true};
    spawn_add_fd(&spawn, nothing, 0);
    spawn_add_fd(&spawn, log, 1);
    spawn_add_fd(&spawn, log, 2);
    pid_t pid = log >= 0 && nothing >= 0 ? spawn_start(&spawn) : -1;
    if (pid < 0) {
        error_write_errno(err, "cannot start agents on the job's nodes");
        error_hint(err, "--allocation nodes=1 keeps the run on this node");
        return SUBMIT_REFUSED;
    }
    self->pid = pid;
    str_set(&self->name, str_dup(job->name));
    *id = str_dup(self->around.id);
    return SUBMIT_ACCEPTED;
}

static bool list(struct scheduler *scheduler, struct job_rows *rows, struct error *err)
{
    (void)err;
    struct users_job *self = (struct users_job *)scheduler;
    if (!self->name)
        return true;
    struct job_row *row = job_rows_add(rows);
    row->id = str_dup(self->around.id);
    row->name = str_dup(self->name);
    row->phase = is_running(self) ? JOB_ACTIVE : JOB_ENDED;
    if (row->phase == JOB_ENDED) {
        row->exit_code = WIFEXITED(self->status) ? WEXITSTATUS(self->status) : -1;
        row->outcome = row->exit_code ? JOB_FAILED : JOB_COMPLETED;
    }
    return true;
}

static bool recall(struct scheduler *scheduler, const struct strvec *ids, struct job_rows *rows,
                   struct error *err)
{
    (void)ids;
    return list(scheduler, rows, err);
}

/* The id is the user's own job's, which must go on. Agents are stopped through their journals. */
static bool cancel(struct scheduler *scheduler, const struct strvec *ids, struct error *err)
{
    (void)scheduler, (void)ids, (void)err;
    return true;
}

static bool describe(struct scheduler *scheduler, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    (void)scheduler, (void)spec, (void)site, (void)err;
    limits->queued_jobs = 1;
    return true;
}

struct scheduler *users_job_open(void)
{
    struct users_job *self = xcalloc(1, sizeof *self);
    self->around = scheduler_enclosing_job();
    self->ops = *self->around.ops;
    self->ops.submit = submit;
    self->ops.list = list;
    self->ops.recall = recall;
    self->ops.cancel = cancel;
    self->ops.describe = describe;
    self->scheduler.ops = &self->ops;
    return &self->scheduler;
}

void users_job_close(struct scheduler *scheduler)
{
    struct users_job *self = (struct users_job *)scheduler;
    is_running(self);
    free(self->name);
    free(self);
}
