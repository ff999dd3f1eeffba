#include "runner/flight.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/machine.h"

enum { MOST_CHECK_REPEATS = 60 };

void ticket_free(struct ticket *ticket)
{
    pairs_free(&ticket->names);
    pairs_free(&ticket->numbers);
    grant_free(&ticket->grant);
    *ticket = (struct ticket){0};
}

struct runner *runner_open(const struct runner_setup *setup, struct error *err)
{
    struct pool *pool = pool_open(err);
    if (!pool)
        return NULL;
    const struct spec *spec = setup->spec;
    bool collects_stdout = spec->collect && !spec->collect_file && !spec->worker && !spec->python;
    struct runner *runner = xmalloc(sizeof *runner);
    *runner = (struct runner){
        .setup = *setup,
        .pool = pool,
        .workq = workq_open(pool_headroom(pool).threads),
        .wants_out = recipe_wants_out(setup->recipe),
        .wants_scratch = !settings_find(&spec->env, "TMPDIR"),
        .foreground = spec->jobs == 0,
        .keep_foreground_output = collects_stdout || !isatty(STDOUT_FILENO),
    };
    pool_watch(pool, workq_fd(runner->workq), NULL);
    return runner;
}

void runner_close(struct runner *runner)
{
    if (!runner)
        return;
    pool_close(runner->pool);
    workq_close(runner->workq);
    devices_close(runner->devices);
    error_clear(&runner->fault);
    free(runner->short_path);
    free(runner);
}

static void flight_free(struct flight *flight)
{
    tenancy_end(&flight->tenancy);
    logs_close(flight->logs);
    place_free(&flight->place);
    free(flight->out);
    free(flight->checkpoint);
    free(flight->check.checkpoint);
    error_clear(&flight->work_err);
    checkpoints_free(&flight->checkpoints);
    verdict_free(&flight->verdict);
    for (int i = 0; i < STREAM_COUNT; i++)
        strbuf_free(&flight->streams[i]);
    free(flight->analysis_errors);
    free(flight->short_path);
    free(flight);
}

struct flight *runner_start(struct runner *runner, const struct ticket *ticket, void *owner,
                            struct error *err)
{
    struct flight *flight = xcalloc(1, sizeof *flight);
    flight->runner = runner;
    flight->ticket = ticket;
    flight->owner = owner;
    flight->place = outputs_place(runner->setup.ledger, ticket->spec->task->id, ticket->spec->n);
    if (ticket->grant.portion.cards)
        tenancy_begin(&flight->tenancy, runner->devices, &ticket->grant.portion, &flight->slot);
    if (runner->wants_out) {
        /* Absolute, so that it still holds after a `cd` in the command. */
        AUTO(str_free) char *out = outputs_out_path(&flight->place);
        flight->out = path_absolute(out);
    }
    if (outputs_prepare(&flight->place, runner->wants_out, err) && takeoff_begin(flight, err))
        return flight;
    flight_free(flight);
    return NULL;
}

/* A check that found no processes to spare has said nothing of the work, which must not be lost. */
static bool repeat_check(struct flight *flight)
{
    if (flight->check.part == RECIPE_COMMAND || flight->stop ||
        flight->check.repeats++ >= MOST_CHECK_REPEATS)
        return false;
    AUTO(error_clear) struct error err = {0};
    AUTO(str_free) char *checkpoint = STEAL(flight->check.checkpoint);
    return flight_check(flight, flight->check.part, checkpoint, flight->on_exit, &err);
}

static void handle(struct runner *runner, const struct pool_event *event)
{
    struct flight *flight = event->owner;
    switch (event->kind) {
    case POOL_TIMEOUT:
        break;
    case POOL_ENDED:
        flight->slot = NULL;
        runner->short_of_processes = event->short_of_processes;
        if (!event->short_of_processes || !repeat_check(flight))
            flight->on_exit(flight, event);
        break;
    case POOL_READABLE:
        if ((flight = workq_take(runner->workq)))
            flight->on_worked(flight);
        break;
    case POOL_AT_LIMIT:
        runner->news = (struct runner_event){.news = RUNNER_AT_LIMIT,
                                             .owner = flight->owner,
                                             .resource = event->resource,
                                             .in_use_bytes = event->in_use_bytes,
                                             .elapsed_s = clock_now_s() - flight->launched_s,
                                             .idle_s = event->idle_s};
        break;
    case POOL_PRESSURE:
        if (flight)
            runner->news = (struct runner_event){.news = RUNNER_PRESSURE, .owner = flight->owner};
        break;
    case POOL_SIGNAL:
        runner->news = (struct runner_event){.news = RUNNER_SIGNAL, .signal = event->signal};
        break;
    }
}

void runner_wait(struct runner *runner, int timeout_ms, struct runner_event *event)
{
    struct pool_event happened;
    if (runner->devices) {
        int watch_ms = devices_watch(runner->devices);
        timeout_ms = MIN(timeout_ms, watch_ms);
    }
    pool_wait(runner->pool, timeout_ms, &happened);
    runner->news = (struct runner_event){.news = RUNNER_QUIET};
    runner->short_of_processes = false;
    handle(runner, &happened);
    *event = runner->news;
    event->short_of_processes = runner->short_of_processes;
}

const struct error *runner_fault(const struct runner *runner, bool *of_program)
{
    *of_program = runner->fault_of_program;
    return runner->fault.what ? &runner->fault : NULL;
}

void runner_stretch(struct flight *flight, const char *why)
{
    const struct request *limits = &flight->ticket->spec->request;
    flight_record(flight, &(struct event){.kind = EVENT_STRETCH, .stretch = *limits, .why = why});
    pool_stretch(flight->slot, limits);
}

void runner_refuse(struct flight *flight, enum resource which)
{
    pool_refuse(flight->slot, which);
}

void runner_stop(struct flight *flight, enum stop why, bool at_once)
{
    if (!flight->stop)
        flight->stop = why;
    if (flight->slot)
        pool_stop(flight->slot, why, at_once);
}

const struct devices *runner_devices(struct runner *runner, bool find)
{
    const struct spec *spec = runner->setup.spec;
    if (find && !runner->devices)
        runner->devices = devices_open(spec->worker || spec->python);
    return runner->devices;
}

int64_t runner_most_at_once(const struct runner *runner, const char **why)
{
    struct headroom headroom = pool_headroom(runner->pool);
    *why = headroom.limit;
    return headroom.slots;
}

int64_t runner_mem_bytes(const struct runner *runner)
{
    return pool_mem_bytes(runner->pool);
}

struct capacity runner_capacity(void)
{
    struct machine machine;
    machine_read(&machine);
    return (struct capacity){machine.cpus, machine.mem_bytes, machine.total_bytes};
}

int64_t runner_available_bytes(void)
{
    return machine_available_bytes();
}

struct recipe_values flight_values(const struct flight *flight)
{
    const struct ticket *ticket = flight->ticket;
    return (struct recipe_values){
        .template = {.task = ticket->spec->task,
                     .attempt = ticket->spec->n,
                     .out = flight->out,
                     .checkpoint = flight->checkpoint,
                     .request = ticket->spec->request,
                     .names = &ticket->names},
        .numbers = &ticket->numbers,
        .grant = &ticket->grant,
        .gpu_memory_bytes = ticket->gpu_memory_bytes,
        .spill_fraction = ticket->spill_fraction,
        .mem_ceiling_bytes = ticket->spec->ceiling.mem_bytes,
    };
}

bool flight_check(struct flight *flight, enum recipe_part part, const char *checkpoint,
                  flight_exit_step *on_exit, struct error *err)
{
    const struct runner_setup *setup = &flight->runner->setup;
    AUTO(expansion_free) struct expansion check = {0};
    struct recipe_values values = flight_values(flight);
    values.template.checkpoint = checkpoint;
    if (!recipe_expand(setup->recipe, part, &values, &check, err))
        return false;
    /* A check is no part of what sized the task, and is not stretched. */
    const struct ticket *ticket = flight->ticket;
    struct request limits = ticket->spec->request;
    limits.mem_bytes = MAX(limits.mem_bytes, ticket->spec->ceiling.mem_bytes);
    if (!ticket->spec->strict_time)
        limits.time_s = MAX(limits.time_s, ticket->spec->ceiling.time_s);
    struct launch launch = {.argv = check.argv.items,
                            .env = check.env.items,
                            .cwd = setup->spec->cd_out ? flight->out : NULL,
                            .scratch = flight->runner->wants_scratch,
                            .stdout_path = "/dev/null",
                            .stderr_path = "/dev/null",
                            .limits = limits,
                            .stall_s = setup->spec->stall_s,
                            .delay_s = flight->runner->short_of_processes,
                            .owner = flight};
    flight->on_exit = on_exit;
    flight->check.part = part;
    str_set(&flight->check.checkpoint, str_dup(checkpoint));
    flight->slot = pool_start(flight->runner->pool, &launch, err);
    return flight->slot != NULL;
}

static void check_next_checkpoint(struct flight *flight);

/* Only the first, and only of an attempt that has ended. */
static void note_rejection(struct flight *flight, const struct evidence *evidence)
{
    static const char lead[] = "--checkpoint-check rejected";
    const char *before = flight->verdict.evidence;
    if (!flight->verdict.detail || (before && strstr(before, lead)))
        return;
    AUTO(verdict_free) struct verdict why = {0};
    diagnose(flight->runner->setup.diagnoser, evidence, &why);
    str_set(&flight->verdict.evidence,
            str_printf("%s%s%s '%s': %s", before ? before : "", before ? "; " : "", lead,
                       flight->checkpoints.names.items[flight->checked], why.detail));
}

static void checkpoint_checked(struct flight *flight, const struct pool_event *ended)
{
    const struct evidence *evidence = &ended->evidence;
    if (evidence->exit_code == 0 && !evidence->stop) {
        flight->checked++;
    } else {
        note_rejection(flight, evidence);
        checkpoints_drop(&flight->checkpoints, flight->checked);
    }
    check_next_checkpoint(flight);
}

static void check_next_checkpoint(struct flight *flight)
{
    struct checkpoints *found = &flight->checkpoints;
    while (flight->checked < found->names.count) {
        AUTO(error_clear) struct error err = {0};
        AUTO(str_free) char *path = path_join(found->dir, found->names.items[flight->checked]);
        if (!flight->stop &&
            flight_check(flight, RECIPE_CHECKPOINT_CHECK, path, checkpoint_checked, &err))
            return;
        checkpoints_drop(found, flight->checked);
    }
    flight->on_checked(flight);
}

void flight_check_checkpoints(struct flight *flight, flight_step *next)
{
    bool has_check = flight->runner->setup.spec->checkpoint_check;
    flight->checked = has_check ? 0 : flight->checkpoints.names.count;
    flight->on_checked = next;
    check_next_checkpoint(flight);
}

void flight_work(struct flight *flight, void (*work)(void *flight), flight_step *next)
{
    flight->work = (struct work){.run = work, .context = flight};
    flight->on_worked = next;
    workq_push(flight->runner->workq, &flight->work);
}

bool flight_record(struct flight *flight, struct event *event)
{
    AUTO(error_clear) struct error err = {0};
    event->id = flight->ticket->spec->task->id;
    event->n = flight->ticket->spec->n;
    if (journal_append(flight->runner->setup.journal, event, &err))
        return true;
    flight_fault(flight, &err);
    return false;
}

void flight_fault(struct flight *flight, struct error *err)
{
    if (!flight->runner->fault.what) {
        flight->runner->fault = *err;
        *err = (struct error){0};
    }
    error_clear(err);
}

void flight_end(struct flight *flight)
{
    struct runner *runner = flight->runner;
    str_set(&runner->short_path, STEAL(flight->short_path));
    runner->news = (struct runner_event){.news = RUNNER_ENDED,
                                         .owner = flight->owner,
                                         .read_stdin = flight->read_stdin,
                                         .short_path = runner->short_path};
    flight_free(flight);
}
