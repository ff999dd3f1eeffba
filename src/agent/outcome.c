#include "agent/outcome.h"

#include <errno.h>

#include "agent/output.h"
#include "command/shell_failure.h"
#include "command/verify.h"
#include "command/worker_protocol.h"
#include "os/fs_info.h"
#include "plan/disk_space.h"
#include "policy/retry.h"
#include "store/relink.h"

struct outcome {
    const struct binding *binding;
    const struct job_def *def;
    struct logs *logs; /* or NULL */
    struct strvec modules;
    struct output *output;
    struct verdict verdict;
    struct end end;    /* how the command ended, and what it used */
    bool warned;       /* it was sent the --warn signal */
    bool exited_ok;    /* so it has nothing to go on from, whatever its result lacks */
    bool mentions_out; /* its output or one of its files holds the path of {out} */
    char *full_path;
};

struct outcome *outcome_new(const struct binding *binding)
{
    struct command_values values = binding_values(binding);
    struct outcome *self = xmalloc(sizeof *self);
    *self = (struct outcome){
        binding, binding->def,
        .logs = logs_open(command_log_names(binding->def->command), &values.template)};
    return self;
}

void outcome_free(struct outcome *self)
{
    if (!self)
        return;
    logs_close(self->logs);
    output_free(self->output);
    verdict_free(&self->verdict);
    free(self->full_path);
    strvec_free(&self->modules);
    free(self);
}

bool outcome_is_ok(const struct outcome *self)
{
    return self->verdict.status == STATUS_OK;
}

bool outcome_keeps_checkpoints(const struct outcome *self)
{
    return !self->exited_ok;
}

const struct strvec *outcome_modules(const struct outcome *self)
{
    return &self->modules;
}

bool outcome_blames_gpu(const struct outcome *self)
{
    return self->verdict.faulty_device;
}

const char *outcome_full_path(const struct outcome *self)
{
    return self->full_path;
}

bool outcome_has_files(const struct outcome *self)
{
    return output_has_files(self->output);
}

/* Takes `detail`. */
static void overrule(struct outcome *self, enum status status, char *detail)
{
    verdict_free(&self->verdict);
    self->verdict = (struct verdict){.status = status, .detail = detail};
}

static void judge(struct outcome *self, struct evidence *evidence)
{
    struct diagnoser *diagnoser = self->def->diagnoser;
    if (evidence->shortage && !evidence->shortage_path) /* a log could not be written */
        evidence->shortage_path = self->def->spec->dir;
    if (diagnose_reads_logs(evidence))
        logs_read(self->logs, evidence);
    diagnose(diagnoser, evidence, &self->verdict);
    if (self->verdict.status == STATUS_OK)
        return;
    bool said_so = self->verdict.status == STATUS_OUT_OF_STORAGE;
    AUTO(str_free) char *named = said_so ? diagnose_storage_path(&self->verdict) : NULL;
    disk_space_look(self->def->spec, named, said_so, evidence);
    if (!evidence->shortage && !said_so)
        return;
    verdict_free(&self->verdict);
    diagnose(diagnoser, evidence, &self->verdict);
    if (self->verdict.status == STATUS_OUT_OF_STORAGE)
        self->full_path = str_dup(evidence->shortage_path);
}

/* Moves the shell's note of the part that failed out of `log`, which becomes the evidence's. */
static char *take_failed_part(const struct outcome *self, enum command_part part,
                              struct strbuf *log, struct evidence *evidence)
{
    char *words = expander_take_failure(self->def->expander, part, log);
    evidence->log = log->data;
    evidence->log_length = log->length;
    return words;
}

/* Adds the part of the script that failed to the detail of an error or crash. A shortage gets none:
 * it is the whole task's. */
static void name_failed_part(struct verdict *verdict, const char *words)
{
    enum status status = verdict->status;
    if (words && (status == STATUS_ERROR || status == STATUS_CRASHED || status == STATUS_UNKNOWN))
        str_set(&verdict->detail, str_printf("%s; %s", verdict->detail, words));
}

static void judge_command(struct outcome *self, struct evidence *evidence)
{
    struct strbuf *log = output_text(self->output, STREAM_STDERR);
    bool was_idle = evidence->left_running && shell_failure_is_kill(log); /* `server | tee log &` */
    AUTO(str_free) char *part = take_failed_part(self, COMMAND_MAIN, log, evidence);
    if (part && !was_idle && !evidence->exit_code) /* it failed after the shell, as in >(...) */
        evidence->exit_code = 1;
    judge(self, evidence);
    name_failed_part(&self->verdict, part);
}

/* Marks the attempt incomplete, or out of storage if the disk is full. A full disk leaves empty and
 * truncated results, often with no word from the program. */
static void fall_short(struct outcome *self, const struct error *why)
{
    const char *dir = self->def->spec->dir;
    enum shortage shortage = fs_shortage(dir);
    if (!shortage && why->code != ENOSPC && why->code != EDQUOT) {
        overrule(self, STATUS_INCOMPLETE, str_dup(why->what));
        return;
    }
    shortage = shortage ? shortage : why->code == EDQUOT ? SHORT_OF_QUOTA : SHORT_OF_BYTES;
    overrule(self, STATUS_OUT_OF_STORAGE,
             str_printf("out of %s at '%s': %s", fs_shortage_name(shortage), dir, why->what));
    str_set(&self->full_path, str_dup(dir));
}

/* Searches the logs of an incomplete attempt for a shortage. A script may hide the exit status of
 * the part that failed. */
static void seek_shortage(struct outcome *self)
{
    const struct strbuf *log = output_text(self->output, STREAM_STDERR);
    struct evidence evidence = {.exit_code = 1, .log = log->data, .log_length = log->length};
    AUTO(verdict_free) struct verdict said = {0};
    logs_read(self->logs, &evidence);
    diagnose(self->def->diagnoser, &evidence, &said);
    if (said.status != STATUS_OUT_OF_MEMORY && said.status != STATUS_OUT_OF_VRAM)
        return;
    str_set(&said.evidence, str_printf("exit 0, but %s", self->verdict.detail));
    verdict_free(&self->verdict);
    self->verdict = said;
    said = (struct verdict){0};
}

/* Many programs answer the --warn signal by saving their state and exiting 0. */
static void left_when_warned(struct outcome *self, const char *sign)
{
    overrule(self, STATUS_TIMEOUT,
             str_dup("it exited after the --warn signal, with no proof that it was done"));
    self->verdict.evidence = str_printf("exit 0 after the signal; %s", sign);
    strbuf_resize(output_text(self->output, STREAM_RESULT), 0);
    self->exited_ok = false;
}

/* For one that was warned and exited 0: false, with the reason, unless the user's own test can show
 * that it is done. A result for --collect does not: the rows so far are a table too. */
static bool may_be_done(struct outcome *self, struct error *why)
{
    const struct spec *spec = self->def->spec;
    if (!spec->expect.count && !spec->check)
        return error_set(why, "only --expect or --check could show that it was done");
    return !spec->collect || output_collect(self->output, why);
}

/* After exit 0: verifies what the attempt should have left. */
static void verify(struct outcome *self)
{
    AUTO(error_clear) struct error why = {0};
    struct command_values values = binding_values(self->binding);
    bool as_expected = verify_expected(self->def->command, &values.template, &why);
    if (self->warned && !(as_expected && may_be_done(self, &why)))
        left_when_warned(self, why.what);
    else if (!as_expected)
        fall_short(self, &why);
}

void outcome_judge_check(struct outcome *self, const struct pool_event *ended)
{
    struct evidence evidence = ended->evidence;
    AUTO(verdict_free) struct verdict verdict = {0};
    AUTO(strbuf_free) struct strbuf log = {0};
    if (ended->err.length)
        strbuf_add(&log, ended->err.bytes, ended->err.length);
    AUTO(str_free) char *part = take_failed_part(self, COMMAND_CHECK, &log, &evidence);
    diagnose(self->def->diagnoser, &evidence, &verdict);
    name_failed_part(&verdict, part);
    /* What is learned from this task must leave room for its check. */
    int64_t *peak_bytes = &self->end.usage.peak_mem_bytes;
    if (*peak_bytes >= 0)
        *peak_bytes = MAX(*peak_bytes, evidence.usage.peak_mem_bytes);
    if (verdict.status == STATUS_CANCELLED || verdict.status == STATUS_INTERRUPTED) {
        overrule(self, verdict.status, STEAL(verdict.detail));
    } else if (verdict.status == STATUS_OUT_OF_MEMORY) {
        overrule(self, verdict.status, str_printf("--check: %s", verdict.detail));
    } else if (verdict.status != STATUS_OK && self->warned) {
        left_when_warned(self, "--check failed");
    } else if (verdict.status == STATUS_TIMEOUT) {
        overrule(self, STATUS_INCOMPLETE, str_printf(RETRY_CHECK_TIMED_OUT "%s", verdict.detail));
    } else if (verdict.status != STATUS_OK) {
        overrule(self, STATUS_INCOMPLETE, str_printf("--check failed: %s", verdict.detail));
    }
}

/* Sets the run's fault. The task itself stays to be run once that is fixed. */
static void blame_program(struct outcome *self, const char *what, struct error *fault)
{
    error_clear(fault);
    const struct strbuf *log = output_text(self->output, STREAM_STDERR);
    error_write_what(fault, "%s", what);
    const char *cause = strstr(what, ": ");
    AUTO(str_free) char *said = str_printf("%s\n", cause ? cause + 2 : what);
    if (log->length && !str_equal(log->data, said))
        error_note(fault, "%.*s", (int)log->length - (log->data[log->length - 1] == '\n'),
                   log->data);
    overrule(self, STATUS_INTERRUPTED, str_dup(what));
}

/* An error in a worker's answer is judged as a failing program's last words would be. */
static void judge_worker(struct outcome *self, const struct pool_event *ended,
                         struct evidence *evidence, struct error *fault)
{
    const char *line = ended->answer;
    AUTO(worker_answer_free) struct worker_answer answer = {0};
    struct strbuf *log = output_text(self->output, STREAM_STDERR);
    if (line)
        protocol_read_answer(line, self->binding->attempt->task->id, &answer);
    if (self->binding->def->spec->python)
        strvec_extend(&self->modules, &answer.modules);
    if (answer.fault) /* its next line could be a late answer, taken for the next task's */
        pool_retire_worker(ended->slot);
    const char *failure = answer.error ? answer.error : answer.fault;
    if (!line && evidence->exit_code == 0)
        failure = "the worker exited without answering";
    if (failure && !memmem(strbuf_text(log), log->length, failure, strlen(failure))) {
        bool within_line = log->length && log->data[log->length - 1] != '\n';
        strbuf_printf(log, "%s%s\n", within_line ? "\n" : "", failure);
    }
    evidence->log = log->data;
    evidence->log_length = log->length;
    if (line || failure)
        evidence->exit_code = failure ? 1 : 0;
    judge(self, evidence);

    if (answer.result)
        strbuf_puts(output_text(self->output, STREAM_RESULT), answer.result);
    if (failure && self->verdict.status == STATUS_ERROR)
        str_set(&self->verdict.detail, str_ndup(failure, MIN(strcspn(failure, "\n"), 300)));
    if (answer.fatal && self->verdict.status == STATUS_ERROR) {
        AUTO(str_free) char *what = str_printf("the worker cannot start: %s", answer.error);
        blame_program(self, what, fault);
    }
}

bool outcome_judge_command(struct outcome *self, const struct pool_event *ended,
                           struct evidence *evidence, struct error *fault)
{
    const struct spec *spec = self->def->spec;
    self->end =
        (struct end){.usage = evidence->usage,
                     .exit_code = evidence->exit_code,
                     .signal = evidence->signal,
                     .cost = (float)(self->binding->hourly_cost * evidence->usage.elapsed_s / 3600),
                     .notes.used_worker = ended->used_worker};
    self->warned = evidence->warned;
    self->output = output_new(self->binding, ended);
    if (spec->worker || spec->python)
        judge_worker(self, ended, evidence, fault);
    else
        judge_command(self, evidence);
    if (outcome_is_ok(self) && ended->unfinished)
        overrule(self, STATUS_INCOMPLETE, str_dup(ended->unfinished));
    const char *program = command_program(self->def->command);
    int failure = evidence->start_errno;
    if (program && (failure == ENOENT || failure == EACCES || failure == ENOEXEC)) {
        AUTO(str_free) char *what = str_printf("cannot run '%s': %s", program, strerror(failure));
        blame_program(self, what, fault);
    }
    self->exited_ok = outcome_is_ok(self);
    if (self->exited_ok)
        verify(self);
    return !fault->what;
}

void outcome_interrupt(struct outcome *self, const char *why)
{
    overrule(self, STATUS_INTERRUPTED, str_dup(why));
}

/* Only the first rejection is kept. */
void outcome_note_bad_checkpoint(struct outcome *self, const char *name,
                                 const struct evidence *check)
{
    static const char lead[] = "--checkpoint-check rejected";
    const char *before = self->verdict.evidence;
    if (before && strstr(before, lead))
        return;
    AUTO(verdict_free) struct verdict why = {0};
    diagnose(self->def->diagnoser, check, &why);
    str_set(&self->verdict.evidence, str_printf("%s%s%s '%s': %s", before ? before : "",
                                                before ? "; " : "", lead, name, why.detail));
}

/* Sees to it that links and paths into {out} still hold once it is published. */
static bool prepare_move(struct outcome *self, struct error *err)
{
    const struct spec *spec = self->def->spec;
    const struct strbuf *text = output_text(self->output, STREAM_STDOUT);
    AUTO(out_move_free) struct out_move move = outputs_move(&self->binding->place);
    if (!relink_out(&self->binding->place, &self->mentions_out, err))
        return false;
    /* In the tables, a collected path is replaced by the published one. */
    bool is_collected = spec->collect && !spec->collect_file;
    self->mentions_out |=
        !is_collected && (output_is_in_file(self->output, STREAM_STDOUT) ||
                          memmem(strbuf_text(text), text->length, move.from, strlen(move.from)));
    return true;
}

void outcome_sync(struct outcome *self)
{
    AUTO(error_clear) struct error why = {0};
    if (outcome_is_ok(self) && self->def->spec->collect && !output_collect(self->output, &why))
        fall_short(self, &why);
    if (outcome_is_ok(self) && self->binding->out && !prepare_move(self, &why))
        fall_short(self, &why);

    error_clear(&why);
    if (output_store(self->output, &why) && (!outcome_is_ok(self) || !outcome_has_files(self) ||
                                             outputs_sync(&self->binding->place, &why)))
        return;
    if (outcome_is_ok(self) && why.code == EIO)
        outcome_interrupt(self, why.what);
    else if (outcome_is_ok(self))
        fall_short(self, &why);
}

struct end outcome_end(struct outcome *self)
{
    if (self->verdict.status == STATUS_INCOMPLETE)
        seek_shortage(self);
    struct end end = self->end;
    end.status = self->verdict.status;
    end.notes.detail = self->verdict.detail;
    end.notes.evidence = self->verdict.evidence;
    end.notes.confidence = self->verdict.confidence;
    end.notes.need_bytes = self->verdict.need_bytes;
    output_fill(self->output, &end);
    return end;
}

bool outcome_publish(const struct outcome *self, struct error *err)
{
    if (!outputs_publish(&self->binding->place, err))
        return false;
    if (self->mentions_out)
        outputs_forward(&self->binding->place);
    return true;
}
