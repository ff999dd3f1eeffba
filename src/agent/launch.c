#include "agent/launch.h"

#include <unistd.h>

struct launcher launcher_make(struct pool *pool, const struct spec *spec, bool pass_stdin)
{
    bool collects_stdout = spec->collect && !spec->collect_file && !spec->worker && !spec->python;
    return (struct launcher){pool, pass_stdin, collects_stdout || !isatty(STDOUT_FILENO)};
}

static struct launch launch_of(const struct binding *binding, const struct expansion *command,
                               void *owner)
{
    const struct spec *spec = binding->def->spec;
    /* Its own $TMPDIR would exist on the first node alone, so a task on several keeps the job's. */
    bool scratch = !settings_find(&spec->env, "TMPDIR") && binding->attempt->request.nodes <= 1;
    return (struct launch){.argv = command->argv.items,
                           .env = command->env.items,
                           .cwd = spec->cd_out && !command->message ? binding->out : NULL,
                           .scratch = scratch,
                           .limits = binding->attempt->request,
                           .stall_s = spec->stall_s,
                           .owner = owner};
}

struct pool_slot *launch_command(const struct launcher *launcher, const struct binding *binding,
                                 const struct expansion *command, void *owner, struct error *err)
{
    const struct spec *spec = binding->def->spec;
    const struct attempt_spec *attempt = binding->attempt;
    AUTO(str_free) char *stdout_path = outputs_stream_path(&binding->place, STREAM_STDOUT);
    AUTO(str_free) char *stderr_path = outputs_stream_path(&binding->place, STREAM_STDERR);
    bool foreground = spec->jobs == 0;
    struct launch launch = launch_of(binding, command, owner);
    launch.out_dir = binding->out;
    /* Someone else's worker may have cached the path of its first task's directory. */
    if (binding->files && launch.scratch && (!command->message || spec->python))
        launch.tmpdir = piece_files_dir(binding->files);
    launch.io = foreground             ? LAUNCH_FOREGROUND
                : launcher->pass_stdin ? LAUNCH_OWN_STDIN
                                       : LAUNCH_CAPTURED;
    launch.stdout_path = !foreground || launcher->keep_foreground_output ? stdout_path : NULL;
    launch.stderr_path = stderr_path;
    launch.mem_ceiling_bytes = attempt->ceiling.mem_bytes;
    launch.time_ceiling_s = attempt->ceiling.time_s;
    launch.starts_steps = binding->def->starts_steps && spec->on != ON_LOCAL;
    launch.strict_time = attempt->strict_time;
    launch.warn_signal = spec->warn_signal;
    launch.warn_s = spec->warn_s;
    launch.message = command->message;
    launch.worker_key = command->worker_key;
    launch.worker_forks = command->worker_forks;
    launch.worker_uses = spec->recycle;
    launch.fresh_worker = attempt->fresh_worker;
    launch.bundled_worker = spec->python != NULL;
    launch.worker_has_gpu = binding->assigned.devices.count > 0;
    return pool_start(launcher->pool, &launch, err);
}

struct pool_slot *launch_check(const struct launcher *launcher, const struct binding *binding,
                               struct check_request check, void *owner, struct error *err)
{
    const struct attempt_spec *attempt = binding->attempt;
    AUTO(expansion_free) struct expansion command = {0};
    struct command_values values = binding_values(binding);
    values.template.checkpoint = check.checkpoint;
    if (!expander_expand(binding->def->expander, check.part, &values, &command, err))
        return NULL;
    struct launch launch = launch_of(binding, &command, owner);
    launch.stdout_path = launch.stderr_path = "/dev/null";
    launch.delay_s = check.delayed;
    /* A check gets the ceiling at once: it is no part of what sized the task. */
    launch.limits.mem_bytes = MAX(launch.limits.mem_bytes, attempt->ceiling.mem_bytes);
    if (!attempt->strict_time)
        launch.limits.time_s = MAX(launch.limits.time_s, attempt->ceiling.time_s);
    return pool_start(launcher->pool, &launch, err);
}
