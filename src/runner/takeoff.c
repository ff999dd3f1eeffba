#include "runner/flight.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "runner/stamp.h"

static bool record_start(struct flight *flight, const struct expansion *command)
{
    const struct ticket *ticket = flight->ticket;
    AUTO(str_free) char *devices = strvec_join(&ticket->grant.devices, ",");
    struct event event = {
        .kind = EVENT_START,
        .why = ticket->spec->why,
        .start = {.request = ticket->spec->request,
                  .tier = ticket->tier,
                  .price = ticket->tier_price,
                  .devices = *devices ? devices : NULL,
                  .device_bytes = ticket->gpu_memory_bytes,
                  .device_shared = ticket->grant.portion.partial,
                  .has_out = flight->out != NULL,
                  .shrunk = ticket->spec->shrunk,
                  .resumed_from = flight->end.notes.resumed_from,
                  .stamp = flight->end.stamp},
    };
    if (!command->message)
        event.start.command = command->shown;
    return flight_record(flight, &event);
}

static enum launch_io choose_io(const struct runner *runner)
{
    if (runner->foreground)
        return LAUNCH_FOREGROUND;
    return runner->setup.pass_stdin ? LAUNCH_OWN_STDIN : LAUNCH_CAPTURED;
}

static struct slot *launch(struct flight *flight, const struct expansion *command,
                           struct error *err)
{
    const struct runner *runner = flight->runner;
    const struct spec *spec = runner->setup.spec;
    const struct ticket *ticket = flight->ticket;
    AUTO(str_free) char *stdout_path = outputs_stream_path(&flight->place, STREAM_STDOUT);
    AUTO(str_free) char *stderr_path = outputs_stream_path(&flight->place, STREAM_STDERR);
    struct launch launch = {
        .argv = command->argv.items,
        .env = command->env.items,
        .cwd = spec->cd_out && !command->message ? flight->out : NULL,
        .out_dir = flight->out,
        .scratch = runner->wants_scratch,
        .io = choose_io(runner),
        .stdout_path = !runner->foreground || runner->keep_foreground_output ? stdout_path : NULL,
        .stderr_path = stderr_path,
        .limits = ticket->spec->request,
        .mem_ceiling_bytes = ticket->spec->ceiling.mem_bytes,
        .time_ceiling_s = ticket->spec->ceiling.time_s,
        .strict_time = ticket->spec->strict_time,
        .stall_s = spec->stall_s,
        .warn_signal = spec->warn_signal,
        .warn_s = spec->warn_s,
        .message = command->message,
        .worker_key = command->worker_key,
        .worker_forks = command->worker_forks,
        .worker_uses = spec->recycle,
        .fresh_worker = ticket->spec->fresh_worker,
        .bundled_worker = spec->python != NULL,
        .worker_has_gpu = ticket->grant.devices.count > 0,
        .owner = flight,
    };
    return pool_start(runner->pool, &launch, err);
}

/* The start is on record, so it needs an end. */
static void record_not_started(struct flight *flight, const char *why)
{
    struct event event = {.kind = EVENT_END,
                          .end = {.status = STATUS_INTERRUPTED,
                                  .usage = {-1, -1, -1, 0, 0},
                                  .cost = NAN,
                                  .exit_code = -1,
                                  .notes = {.detail = why}}};
    flight_record(flight, &event);
}

static bool run_command(struct flight *flight, struct error *err)
{
    AUTO(expansion_free) struct expansion command = {0};
    struct recipe_values values = flight_values(flight);
    if (!recipe_expand(flight->runner->setup.recipe, RECIPE_COMMAND, &values, &command, err))
        return false;
    if (!record_start(flight, &command))
        return error_set(err, "%s", flight->runner->fault.what);
    flight->logs = logs_open(recipe_log_names(flight->runner->setup.recipe), &values.template);
    flight->on_exit = landing_begin;
    flight->check.part = RECIPE_COMMAND;
    flight->launched_s = clock_now_s();
    flight->slot = launch(flight, &command, err);
    if (!flight->slot)
        record_not_started(flight, err->what);
    return flight->slot != NULL;
}

static void copied(struct flight *flight)
{
    struct error *err = &flight->work_err;
    if (!err->what && !flight->stop && run_command(flight, err))
        return;
    if (err->code == ENOSPC || err->code == EDQUOT)
        flight->short_path = str_dup(flight->runner->setup.spec->dir);
    else if (err->code == EAGAIN)
        flight->runner->short_of_processes = true;
    else if (err->what)
        flight_fault(flight, err);
    outputs_drop_empty(&flight->place);
    flight_end(flight);
}

/* The stamp is taken now too, since a checkpoint may outlive the runner that would take it last. */
static void copy_checkpoints(void *context)
{
    struct flight *flight = context;
    const struct checkpoints *found = &flight->checkpoints;
    flight->end.stamp = stamp_take(flight->runner->setup.tasks, flight->ticket->spec->task);
    /* A directory is exempt: a task may well write in it. */
    uint64_t made_from = flight->ticket->spec->checkpoint.input_hash;
    bool stale = made_from && made_from != flight->end.stamp.hash &&
                 flight->ticket->spec->task->kind != TASK_DIR;
    if (!found->names.count || stale || !checkpoints_copy(found, flight->out, &flight->work_err))
        return;
    flight->end.notes.resumed_from = checkpoints_digest(found);
    flight->checkpoint = path_join(flight->out, found->names.items[found->names.count - 1]);
}

/* Goes back through the attempts until one left a valid checkpoint. */
static void seek_checkpoints(struct flight *flight)
{
    uint32_t oldest = flight->ticket->spec->checkpoint.oldest;
    while (!flight->checkpoints.names.count && oldest && flight->looking_at > oldest) {
        struct place earlier = flight->place;
        earlier.n = --flight->looking_at;
        AUTO(str_free) char *partial = outputs_partial_path(&earlier);
        AUTO(str_free) char *dir = partial ? path_absolute(partial) : NULL;
        if (dir)
            checkpoints_find(&flight->checkpoints, dir, &flight->runner->setup.spec->checkpoint);
        if (flight->checkpoints.names.count) {
            flight_check_checkpoints(flight, seek_checkpoints);
            return;
        }
    }
    flight_work(flight, copy_checkpoints, copied);
}

bool takeoff_begin(struct flight *flight, struct error *err)
{
    if (!flight->runner->setup.spec->checkpoint.count)
        return run_command(flight, err);
    flight->looking_at = flight->ticket->spec->n;
    seek_checkpoints(flight);
    return true;
}
