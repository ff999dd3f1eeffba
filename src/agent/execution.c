#include "agent/execution.h"

#include <errno.h>
#include <math.h>

#include "agent/checkpoint.h"
#include "agent/outcome.h"
#include "agent/tracker.h"
#include "base/clock.h"
#include "input/stamp.h"
#include "os/file.h"
#include "store/results.h"

enum { MAX_CHECK_REPEATS = 60 };

struct execution {
    const struct executor *executor;
    void *owner;
    enum execution_state state;
    struct binding binding;
    struct gpu_lease lease;
    struct outcome *outcome; /* from EXECUTION_RUNNING on */
    enum stop stop;          /* that the agent asked for */
    double launched_s;
    bool read_stdin;
    bool is_paced;                    /* the next start waits for this one's */
    bool has_copy[STREAM_STDERR + 1]; /* see struct capture */

    struct pool_slot *slot; /* of the process that it waits for, or NULL */
    bool lacks_processes;   /* as the last one's end showed */
    unsigned check_repeats; /* for that reason */
    struct work work;
    struct error work_err;

    struct checkpoints checkpoints; /* to resume from; after the command, those that it left */
    uint32_t looking_at;            /* the attempt that left those to resume from */
    size_t passed;                  /* how many of them have passed their check */
    uint64_t resumed_from;          /* their digest */
    uint64_t left_digest;           /* and that of those it left */
    struct tracked *tracked;
};

static const struct spec *spec_of(const struct execution *self)
{
    return self->executor->def->spec;
}

static bool record(struct execution *self, struct event event)
{
    event.id = self->binding.attempt->task->id;
    event.n = self->binding.attempt->n;
    return session_record(self->executor->session, &event);
}

static void wait_for_work(struct execution *self, enum execution_state state, void (*run)(void *))
{
    self->state = state;
    self->work = (struct work){.run = run, .context = self};
    workq_push(self->executor->threads, &self->work);
}

static bool start_check(struct execution *self, enum command_part part, const char *checkpoint,
                        struct error *err)
{
    struct check_request check = {part, checkpoint, self->lacks_processes};
    self->slot = launch_check(&self->executor->launcher, &self->binding, check, self, err);
    return self->slot != NULL;
}

/* Starts --checkpoint-check on the next checkpoint. False when none is left to check. */
static bool check_next_checkpoint(struct execution *self, enum execution_state state)
{
    struct checkpoints *found = &self->checkpoints;
    self->state = state;
    while (spec_of(self)->checkpoint_check && self->passed < found->names.count) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(str_free) char *path = path_join(found->dir, found->names.items[self->passed]);
        if (!self->stop && start_check(self, COMMAND_CHECKPOINT_CHECK, path, &ignored))
            return true;
        checkpoints_drop(found, self->passed);
    }
    return false;
}

/* ---- Ending. Each step calls the one above it. ---- */

static void publish(void *context)
{
    struct execution *self = context;
    if (!journal_sync(session_journal(self->executor->session), &self->work_err))
        return;
    for (int which = STREAM_STDOUT; which <= STREAM_STDERR; which++)
        if (self->has_copy[which])
            outputs_drop_stream(&self->binding.place, which);
    if (self->binding.out && outcome_is_ok(self->outcome))
        outcome_publish(self->outcome, &self->work_err);
    else
        outputs_drop_empty(&self->binding.place);
}

static void record_end(struct execution *self)
{
    struct end end = outcome_end(self->outcome);
    tracked_fill(self->tracked, &end);
    end.notes.resumed_from = self->resumed_from;
    end.notes.checkpoint = self->left_digest;
    bool recorded = record(self, (struct event){.kind = EVENT_END, .end = end});
    self->state = EXECUTION_DONE;
    bool has_copies = false;
    for (int which = STREAM_STDOUT; which <= STREAM_STDERR; which++)
        has_copies |= self->has_copy[which] &= !end.streams[which].in_file;
    if (recorded && (has_copies || (self->binding.out && end.status == STATUS_OK)))
        wait_for_work(self, EXECUTION_PUBLISHING, publish);
    else if (recorded && self->binding.out)
        outputs_drop_empty(&self->binding.place);
}

/* All that may wait for the disk before the end can be recorded. */
static void sync_files(void *context)
{
    struct execution *self = context;
    tracked_after(self->tracked, outcome_is_ok(self->outcome) ? self->binding.out : NULL, false);
    if (spec_of(self)->checkpoint.count && !self->checkpoints.names.count)
        results_drop_sources(&self->binding.place);
    else if (self->checkpoints.names.count)
        tracked_left_checkpoints(self->tracked, &self->binding.place);
    self->left_digest = checkpoints_digest(&self->checkpoints);
    outcome_sync(self->outcome);
}

static void commit(struct execution *self)
{
    gpu_lease_end(&self->lease);
    if (outcome_has_files(self->outcome) || !tracked_after(self->tracked, NULL, true)) {
        wait_for_work(self, EXECUTION_SYNCING, sync_files);
        return;
    }
    sync_files(self);
    record_end(self);
}

static void check_left_checkpoints(struct execution *self)
{
    if (!check_next_checkpoint(self, EXECUTION_CHECKING_CHECKPOINTS))
        commit(self);
}

static void conclude(struct execution *self)
{
    if (outcome_keeps_checkpoints(self->outcome) && spec_of(self)->checkpoint.count)
        checkpoints_find(&self->checkpoints, self->binding.out, &spec_of(self)->checkpoint);
    check_left_checkpoints(self);
}

static void check_result(struct execution *self)
{
    AUTO(error_clear) struct error err = {0};
    self->state = EXECUTION_CHECKING_RESULT;
    if (!start_check(self, COMMAND_CHECK, self->binding.checkpoint, &err)) {
        outcome_interrupt(self->outcome, err.what);
        conclude(self);
    } else if (self->stop) {
        pool_stop(self->slot, self->stop, true);
    }
}

static void on_command_ended(struct execution *self, const struct pool_event *ended)
{
    AUTO(error_clear) struct error fault = {0};
    struct evidence evidence = ended->evidence;
    self->read_stdin = ended->read_stdin;
    self->has_copy[STREAM_STDOUT] = ended->out.has_copy;
    self->has_copy[STREAM_STDERR] = ended->err.has_copy;
    gpu_lease_add_evidence(&self->lease, &evidence);
    if (evidence.oom_kill_outside && self->executor->alone_in_job) {
        evidence.oom_kill_outside = false;
        evidence.job_outcome = JOB_OOM;
        evidence.job_detail = "the kernel killed it at the memory limit of its job";
    }
    checkpoints_free(&self->checkpoints);
    self->passed = 0;
    if (!outcome_judge_command(self->outcome, ended, &evidence, &fault))
        session_refuse(self->executor->session, &fault);
    for (size_t i = 0; i < outcome_modules(self->outcome)->count; i++)
        tracked_add_module(self->tracked, outcome_modules(self->outcome)->items[i]);
    if (outcome_blames_gpu(self->outcome))
        gpu_lease_blame(&self->lease);
    if (outcome_is_ok(self->outcome) && spec_of(self)->check)
        check_result(self);
    else
        conclude(self);
}

/* ---- Starting ---- */

static bool record_start(struct execution *self, const struct expansion *command)
{
    const struct binding *binding = &self->binding;
    AUTO(str_free) char *devices = strvec_join(&binding->assigned.devices, ",");
    AUTO(strvec_free) struct strvec missing = {0};
    tracked_missing(self->tracked, &missing);
    struct start start = {.missing = missing,
                          .request = binding->attempt->request,
                          .tier = binding->tier ? binding->tier->name : NULL,
                          .price = binding->tier ? binding->tier->price : NAN,
                          .devices = *devices ? devices : NULL,
                          .device_bytes = binding->gpu_memory_bytes,
                          .device_shared = binding->assigned.share.partial,
                          .has_out = binding->out != NULL,
                          .shrunk = binding->attempt->shrunk,
                          .batch = binding->attempt->batch,
                          .resumed_from = self->resumed_from,
                          .stamp = spec_of(self)->checkpoint.count ? tracked_input(self->tracked)
                                                                   : (struct stamp){0}};
    if (!command->message)
        start.command = command->shown;
    return record(
        self, (struct event){.kind = EVENT_START, .why = binding->attempt->why, .start = start});
}

/* Ends an attempt whose start is on record, and whose command never ran. */
static void record_unlaunched(struct execution *self, enum status status, const char *detail,
                              struct stamp stamp)
{
    record(self, (struct event){.kind = EVENT_END,
                                .end = {.status = status,
                                        .usage = {-1, -1, -1, 0, 0},
                                        .cost = NAN,
                                        .exit_code = -1,
                                        .stamp = stamp,
                                        .notes = {.detail = detail}}});
}

static void end_pacing(struct execution *self)
{
    if (self->is_paced)
        pacing_end(self->executor->pacing);
    self->is_paced = false;
}

static bool run_command(struct execution *self, struct error *err)
{
    AUTO(expansion_free) struct expansion command = {0};
    struct command_values values = binding_values(&self->binding);
    if (!expander_expand(self->executor->def->expander, COMMAND_MAIN, &values, &command, err))
        return false;
    if (command.message) /* a worker that has loaded an older script must make way */
        command.worker_key += tracked_shared_content(self->tracked) << 1;
    if (!record_start(self, &command))
        return error_set(err, "its start could not be recorded");
    self->state = EXECUTION_RUNNING;
    self->outcome = outcome_new(&self->binding);
    self->launched_s = clock_now_s();
    self->slot = launch_command(&self->executor->launcher, &self->binding, &command, self, err);
    end_pacing(self);
    if (!self->slot)
        record_unlaunched(self, STATUS_INTERRUPTED, err->what, (struct stamp){0});
    return self->slot != NULL;
}

static bool is_full_disk(const struct error *err)
{
    return err->code == ENOSPC || err->code == EDQUOT;
}

static void on_prepared(struct execution *self)
{
    struct error *err = &self->work_err;
    if (!err->what && !self->stop && run_command(self, err))
        return;
    if (err->code == EILSEQ) { /* a value does not suit the command: only this task fails */
        if (record_start(self, &(struct expansion){0}))
            record_unlaunched(self, STATUS_ERROR, err->what, tracked_input(self->tracked));
        error_clear(err);
    }
    if (err->what && !is_full_disk(err) && err->code != EAGAIN)
        session_fail(self->executor->session, err);
    results_drop_sources(&self->binding.place);
    outputs_drop_empty(&self->binding.place);
    self->state = EXECUTION_DONE;
}

/* Whether the checkpoints that were found came from the files, and the row, as they are now. */
static bool may_resume(struct execution *self)
{
    const struct attempt_spec *attempt = self->binding.attempt;
    struct place earlier = self->binding.place;
    earlier.n = self->looking_at;
    /* A task may write in a directory, so that is compared file by file. */
    uint64_t made_from = attempt->task->kind == TASK_DIR ? 0 : attempt->checkpoint.input_hash;
    return self->checkpoints.names.count &&
           (!made_from || made_from == tracked_input(self->tracked).hash) &&
           tracked_may_resume(self->tracked, &earlier);
}

/* Fingerprints the dependencies, and copies the checkpoints into {out}. */
static void prepare(void *context)
{
    struct execution *self = context;
    const struct checkpoints *found = &self->checkpoints;
    tracked_before(self->tracked, false);
    bool resumes = may_resume(self);
    if (!spec_of(self)->checkpoint.count ||
        !tracked_keep_for_checkpoints(self->tracked, &self->binding.place, resumes,
                                      &self->work_err) ||
        !resumes || !checkpoints_copy(found, self->binding.out, &self->work_err))
        return;
    self->resumed_from = checkpoints_digest(found);
    self->binding.checkpoint =
        path_join(self->binding.out, found->names.items[found->names.count - 1]);
}

/* Goes back through the earlier attempts until one left a valid checkpoint. */
static void seek_checkpoints(struct execution *self)
{
    uint32_t oldest = self->binding.attempt->checkpoint.oldest;
    while (!check_next_checkpoint(self, EXECUTION_CHECKING_RESUME)) {
        if (self->checkpoints.names.count || !oldest || self->looking_at <= oldest) {
            wait_for_work(self, EXECUTION_PREPARING, prepare);
            return;
        }
        struct place earlier = self->binding.place;
        earlier.n = --self->looking_at;
        AUTO(str_free) char *partial = outputs_partial_path(&earlier);
        AUTO(str_free) char *dir = partial ? path_absolute(partial) : NULL;
        if (dir)
            checkpoints_find(&self->checkpoints, dir, &spec_of(self)->checkpoint);
    }
}

static void write_piece(void *context)
{
    struct execution *self = context;
    if (binding_write_piece(&self->binding, &self->work_err))
        tracked_before(self->tracked, false);
}

/* Fails an attempt whose piece cannot be read. Only its task fails, since other inputs may be
 * fine. */
static void fail_without_piece(struct execution *self)
{
    AUTO(error_clear) struct error why = self->work_err;
    self->work_err = (struct error){0};
    struct stamp stamp = stamp_take(&self->executor->def->tasks, self->binding.attempt->task);
    stamp.hash = why.code == ESTALE ? PIECE_UNREAD : stamp.hash;
    if (!self->stop && record_start(self, &(struct expansion){0}))
        record_unlaunched(self, STATUS_ERROR, why.what, stamp);
    outputs_drop_empty(&self->binding.place);
    self->state = EXECUTION_DONE;
}

static void on_piece_written(struct execution *self)
{
    if (self->work_err.what)
        fail_without_piece(self);
    else if (spec_of(self)->checkpoint.count)
        seek_checkpoints(self);
    else
        on_prepared(self);
}

/* Passes an unsuitable value on to on_prepared, since an execution cannot end as it starts. */
static bool fail_later(struct execution *self, struct error *err)
{
    if (err->code != EILSEQ)
        return false;
    error_clear(err);
    wait_for_work(self, EXECUTION_PREPARING, prepare);
    return true;
}

static bool begin(struct execution *self, struct devices *devices, struct error *err)
{
    struct binding *binding = &self->binding;
    if (!binding_make(binding, self->executor->ledger, !self->executor->def->job_tier, err) ||
        !outputs_prepare(&binding->place, binding->out != NULL, err) ||
        (!binding->attempt->task->piece && !binding_write_members(binding, err)))
        return false;
    if (binding->assigned.share.gpus)
        gpu_lease_begin(&self->lease, devices, &binding->assigned.share, &self->slot);
    struct command_values values = binding_values(binding);
    self->tracked = tracked_new(self->executor->tracker, binding->attempt, &values.template);
    if (binding->attempt->task->piece)
        wait_for_work(self, EXECUTION_WRITING_PIECE, write_piece);
    else if (spec_of(self)->checkpoint.count || !tracked_before(self->tracked, true))
        seek_checkpoints(self);
    else
        return run_command(self, err) || fail_later(self, err);
    return true;
}

struct execution *execution_start(const struct executor *executor,
                                  const struct attempt_spec *attempt, struct gpu_assignment gpus,
                                  struct devices *devices, void *owner, struct error *err)
{
    struct execution *self = xmalloc(sizeof *self);
    *self = (struct execution){.executor = executor,
                               .owner = owner,
                               .binding = {executor->def, attempt, .assigned = gpus},
                               .is_paced = true,
                               .looking_at = attempt->n};
    pacing_begin(executor->pacing);
    if (begin(self, devices, err))
        return self;
    execution_free(self);
    return NULL;
}

void execution_free(struct execution *self)
{
    end_pacing(self);
    gpu_lease_end(&self->lease);
    outcome_free(self->outcome);
    tracked_free(self->tracked);
    binding_free(&self->binding);
    error_clear(&self->work_err);
    checkpoints_free(&self->checkpoints);
    free(self);
}

/* ---- Events ---- */

static void on_checkpoint_checked(struct execution *self, const struct evidence *evidence)
{
    if (evidence->exit_code == 0 && !evidence->stop) {
        self->passed++;
        return;
    }
    if (self->outcome)
        outcome_note_bad_checkpoint(self->outcome, self->checkpoints.names.items[self->passed],
                                    evidence);
    checkpoints_drop(&self->checkpoints, self->passed);
}

void execution_process_ended(struct execution *self, const struct pool_event *ended)
{
    self->slot = NULL;
    self->lacks_processes = ended->short_of_processes;
    /* A check that found no processes to spare has said nothing of the work, so it runs again. */
    bool repeats = self->state != EXECUTION_RUNNING && self->lacks_processes && !self->stop &&
                   self->check_repeats++ < MAX_CHECK_REPEATS;
    if (self->state == EXECUTION_RUNNING) {
        on_command_ended(self, ended);
    } else if (self->state == EXECUTION_CHECKING_RESULT && repeats) {
        check_result(self);
    } else if (self->state == EXECUTION_CHECKING_RESULT) {
        outcome_judge_check(self->outcome, ended);
        conclude(self);
    } else {
        if (!repeats)
            on_checkpoint_checked(self, &ended->evidence);
        (self->state == EXECUTION_CHECKING_RESUME ? seek_checkpoints
                                                  : check_left_checkpoints)(self);
    }
}

void execution_work_done(struct execution *self)
{
    if (self->state == EXECUTION_WRITING_PIECE) {
        on_piece_written(self);
    } else if (self->state == EXECUTION_PREPARING) {
        on_prepared(self);
    } else if (self->state == EXECUTION_SYNCING) {
        record_end(self);
    } else {
        if (self->work_err.what)
            session_fail(self->executor->session, &self->work_err);
        error_clear(&self->work_err);
        self->state = EXECUTION_DONE;
    }
}

void execution_stretch(struct execution *self, const char *why)
{
    const struct request *limits = &self->binding.attempt->request;
    binding_reprice(&self->binding);
    record(self, (struct event){.kind = EVENT_STRETCH, .stretch = *limits, .why = why});
    pool_stretch(self->slot, limits);
}

void execution_refuse(struct execution *self, enum resource which)
{
    pool_refuse(self->slot, which);
}

void execution_stop(struct execution *self, enum stop why, bool at_once)
{
    if (!self->stop)
        self->stop = why;
    if (self->slot)
        pool_stop(self->slot, why, at_once);
}

void execution_show(const struct execution *self, struct monitor *monitor)
{
    const struct attempt_spec *attempt = self->binding.attempt;
    if (self->state == EXECUTION_RUNNING && self->slot)
        monitor_note(monitor,
                     &(struct live_row){attempt->task->id, attempt->n,
                                        pool_slot_mem_bytes(self->slot),
                                        pool_slot_peak_bytes(self->slot)},
                     &self->binding.place, execution_elapsed_s(self));
}

void *execution_owner(const struct execution *self)
{
    return self->owner;
}

enum execution_state execution_state(const struct execution *self)
{
    return self->state;
}

double execution_elapsed_s(const struct execution *self)
{
    return clock_now_s() - self->launched_s;
}

struct execution_report execution_report(const struct execution *self)
{
    const char *full_path = self->outcome ? outcome_full_path(self->outcome) : NULL;
    return (struct execution_report){
        .full_path = is_full_disk(&self->work_err) ? spec_of(self)->dir : full_path,
        .read_stdin = self->read_stdin,
        .lacked_processes = self->work_err.code == EAGAIN,
    };
}
