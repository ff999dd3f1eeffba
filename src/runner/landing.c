#include "runner/flight.h"

#include <errno.h>

#include "base/file.h"
#include "host/storage.h"
#include "input/result.h"
#include "runner/inspect.h"
#include "runner/protocol.h"
#include "runner/room.h"
#include "runner/stamp.h"
#include "store/relink.h"

static const struct spec *spec_of(const struct flight *flight)
{
    return flight->runner->setup.spec;
}

static bool succeeded(const struct flight *flight)
{
    return flight->verdict.status == STATUS_OK;
}

/* Takes `detail`. */
static void overrule(struct flight *flight, enum status status, char *detail)
{
    verdict_free(&flight->verdict);
    flight->verdict = (struct verdict){.status = status, .detail = detail};
}

static void judge(struct flight *flight, struct evidence *evidence)
{
    struct diagnoser *diagnoser = flight->runner->setup.diagnoser;
    if (evidence->oom_kill_outside && flight->runner->setup.alone_in_job) {
        evidence->oom_kill_outside = false;
        evidence->job_outcome = JOB_OOM;
        evidence->job_detail = "the kernel killed it at the memory limit of its job";
    }
    if (evidence->shortage && !evidence->shortage_path) /* a log could not be written */
        evidence->shortage_path = spec_of(flight)->dir;
    if (diagnose_reads_logs(evidence))
        logs_read(flight->logs, evidence);
    diagnose(diagnoser, evidence, &flight->verdict);
    if (flight->verdict.status == STATUS_OK)
        return;
    bool said_so = flight->verdict.status == STATUS_OUT_OF_STORAGE;
    AUTO(str_free) char *named = said_so ? diagnose_storage_path(&flight->verdict) : NULL;
    room_look(spec_of(flight), named, said_so, evidence);
    if (!evidence->shortage && !said_so)
        return;
    verdict_free(&flight->verdict);
    diagnose(diagnoser, evidence, &flight->verdict);
    if (flight->verdict.status == STATUS_OUT_OF_STORAGE)
        flight->short_path = str_dup(evidence->shortage_path);
}

/* Moves the shell's note of the part that failed out of `log`, which becomes the evidence's. */
static char *take_failed_part(const struct flight *flight, enum recipe_part part,
                              struct strbuf *log, struct evidence *evidence)
{
    char *words = recipe_take_failure(flight->runner->setup.recipe, part, log);
    evidence->log = log->data;
    evidence->log_length = log->length;
    return words;
}

/* A shortage is the whole task's, whichever part met it. */
static void name_failed_part(struct verdict *verdict, const char *words)
{
    enum status status = verdict->status;
    if (words && (status == STATUS_ERROR || status == STATUS_CRASHED || status == STATUS_UNKNOWN))
        str_set(&verdict->detail, str_printf("%s; %s", verdict->detail, words));
}

static void judge_command(struct flight *flight, struct evidence *evidence)
{
    struct strbuf *log = &flight->streams[STREAM_STDERR];
    AUTO(str_free)
    char *part =
        evidence->exit_code ? take_failed_part(flight, RECIPE_COMMAND, log, evidence) : NULL;
    judge(flight, evidence);
    name_failed_part(&flight->verdict, part);
}

/* A disk that filled makes empty and truncated results, often with no word from the program. */
static void fall_short(struct flight *flight, const struct error *why)
{
    const char *dir = spec_of(flight)->dir;
    enum shortage shortage = storage_shortage(dir);
    if (!shortage && why->code != ENOSPC && why->code != EDQUOT) {
        overrule(flight, STATUS_INCOMPLETE, str_dup(why->what));
        return;
    }
    shortage = shortage ? shortage : why->code == EDQUOT ? SHORT_OF_QUOTA : SHORT_OF_BYTES;
    overrule(flight, STATUS_OUT_OF_STORAGE,
             str_printf("out of %s at '%s': %s", storage_shortage_name(shortage), dir, why->what));
    str_set(&flight->short_path, str_dup(dir));
}

static void published(struct flight *flight)
{
    if (flight->work_err.what)
        flight_fault(flight, &flight->work_err);
    flight_end(flight);
}

static void publish(void *context)
{
    struct flight *flight = context;
    if (journal_sync(flight->runner->setup.journal, &flight->work_err) &&
        outputs_publish(&flight->place, &flight->work_err) && flight->mentions_out)
        outputs_forward(&flight->place);
}

/* A script may hide the exit status of a part. A result that fell short shows that something
 * failed, and the log may say what. */
static void seek_shortage(struct flight *flight)
{
    const struct strbuf *log = &flight->streams[STREAM_STDERR];
    struct evidence evidence = {.exit_code = 1, .log = log->data, .log_length = log->length};
    AUTO(verdict_free) struct verdict said = {0};
    logs_read(flight->logs, &evidence);
    diagnose(flight->runner->setup.diagnoser, &evidence, &said);
    if (said.status != STATUS_OUT_OF_MEMORY && said.status != STATUS_OUT_OF_VRAM)
        return;
    str_set(&said.evidence, str_printf("exit 0, but %s", flight->verdict.detail));
    verdict_free(&flight->verdict);
    flight->verdict = said;
    said = (struct verdict){0};
}

static void record_end(struct flight *flight)
{
    if (flight->verdict.status == STATUS_INCOMPLETE)
        seek_shortage(flight);
    struct event event = {.kind = EVENT_END, .end = flight->end};
    struct end *end = &event.end;
    end->status = flight->verdict.status;
    end->notes.detail = flight->verdict.detail;
    end->notes.evidence = flight->verdict.evidence;
    end->notes.confidence = flight->verdict.confidence;
    end->notes.need_bytes = flight->verdict.need_bytes;
    end->notes.analysis_errors = flight->analysis_errors;
    for (int i = 0; i < STREAM_COUNT; i++) {
        end->streams[i].bytes = flight->streams[i].data;
        end->streams[i].length = flight->streams[i].length;
    }
    bool recorded = !flight->work_err.what && flight_record(flight, &event);
    if (recorded && succeeded(flight) && flight->out) {
        flight_work(flight, publish, published);
        flight->runner->news = (struct runner_event){RUNNER_RELEASED, .owner = flight->owner};
        return;
    }
    if (recorded && flight->out)
        outputs_drop_empty(&flight->place);
    published(flight);
}

/* Makes the file that --collect names the attempt's result. A large one never enters memory. */
static bool take_result_file(struct flight *flight, struct error *err)
{
    struct recipe_values values = flight_values(flight);
    struct strbuf *text = &flight->streams[STREAM_RESULT];
    bool *in_file = &flight->end.streams[STREAM_RESULT].in_file;
    int64_t size_bytes = 0;
    strbuf_resize(text, 0);
    *in_file = false;
    AUTO(fd_close)
    int fd = inspect_open_result(flight->runner->setup.recipe, &values.template, &size_bytes, err);
    if (fd < 0)
        return false;
    if (size_bytes > RESULT_MAX_BYTES)
        return result_too_large(err);
    if (size_bytes <= POOL_INLINE_BYTES)
        return fd_read_all(fd, text, RESULT_MAX_BYTES) ||
               error_errno(err, "--collect: cannot read the result");
    *in_file = outputs_copy_stream(&flight->place, STREAM_RESULT, fd, err);
    return *in_file;
}

/* Checks the text to collect: a worker's answer, the named file, or standard output. */
static bool collect(struct flight *flight, struct error *err)
{
    const struct spec *spec = spec_of(flight);
    if (spec->collect_file && !take_result_file(flight, err))
        return false;
    bool has_own = spec->collect_file || flight->streams[STREAM_RESULT].length;
    enum stream_kind which = has_own ? STREAM_RESULT : STREAM_STDOUT;
    const struct strbuf *held = &flight->streams[which];
    AUTO(mapping_close) struct mapping file = {0};
    if (flight->end.streams[which].in_file &&
        !outputs_map_stream(&flight->place, which, RESULT_MAX_BYTES, &file, err))
        return err->code == EFBIG && result_too_large(err);
    return result_check(spec->collect, spec->collect_columns,
                        file.text ? file.text : strbuf_text(held),
                        file.text ? file.length : held->length, &flight->analysis_errors, err);
}

static bool store_large_streams(struct flight *flight, struct error *err)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        const struct strbuf *bytes = &flight->streams[i];
        if (flight->end.streams[i].in_file || bytes->length <= POOL_INLINE_BYTES)
            continue;
        if (!outputs_write_stream(&flight->place, i, bytes->data, bytes->length, err)) {
            strbuf_resize(&flight->streams[i], 0);
            return false;
        }
        flight->end.streams[i].in_file = true;
    }
    return true;
}

static bool has_files(const struct flight *flight)
{
    bool has = flight->out != NULL;
    for (int i = 0; i < STREAM_COUNT; i++)
        has |= flight->end.streams[i].in_file || flight->streams[i].length > POOL_INLINE_BYTES;
    return has;
}

/* Sees to it that links and paths into {out} still hold once it is published. */
static bool prepare_move(struct flight *flight, struct error *err)
{
    const struct strbuf *output = &flight->streams[STREAM_STDOUT];
    AUTO(out_move_free) struct out_move move = outputs_move(&flight->place);
    if (!relink_out(&flight->place, &flight->mentions_out, err))
        return false;
    /* In the tables, a collected path is replaced by the published one. */
    bool is_collected = spec_of(flight)->collect && !spec_of(flight)->collect_file;
    flight->mentions_out |=
        !is_collected && memmem(strbuf_text(output), output->length, move.from, strlen(move.from));
    return true;
}

/* All that may wait for the disk before the end can be recorded. */
static void settle(void *context)
{
    struct flight *flight = context;
    AUTO(error_clear) struct error why = {0};
    struct stamp stamp = stamp_take(flight->runner->setup.tasks, flight->ticket->spec->task);
    /* Its checkpoints were made from the input as it was when it started. */
    if (succeeded(flight) || !flight->end.stamp.hash)
        flight->end.stamp = stamp;
    flight->end.notes.checkpoint = checkpoints_digest(&flight->checkpoints);
    if (succeeded(flight) && spec_of(flight)->collect && !collect(flight, &why))
        fall_short(flight, &why);
    if (succeeded(flight) && flight->out && !prepare_move(flight, &why))
        fall_short(flight, &why);

    error_clear(&why);
    if (store_large_streams(flight, &why) &&
        (!succeeded(flight) || !has_files(flight) || outputs_sync(&flight->place, &why)))
        return;
    if (succeeded(flight) && why.code == EIO)
        overrule(flight, STATUS_INTERRUPTED, str_dup(why.what));
    else if (succeeded(flight))
        fall_short(flight, &why);
}

static void commit(struct flight *flight)
{
    tenancy_end(&flight->tenancy);
    if (has_files(flight) || !stamp_is_cheap(flight->ticket->spec->task)) {
        flight_work(flight, settle, record_end);
        return;
    }
    settle(flight);
    record_end(flight);
}

static void keep_checkpoints(struct flight *flight)
{
    if (spec_of(flight)->checkpoint.count)
        checkpoints_find(&flight->checkpoints, flight->out, &spec_of(flight)->checkpoint);
    flight_check_checkpoints(flight, commit);
}

/* Many programs answer the --warn signal by saving their state and exiting 0. */
static void left_when_warned(struct flight *flight, const char *sign)
{
    overrule(flight, STATUS_TIMEOUT, str_dup("it left at the --warn signal, before it was done"));
    flight->verdict.evidence = str_printf("exit 0 after the signal; %s", sign);
    strbuf_resize(&flight->streams[STREAM_RESULT], 0);
    keep_checkpoints(flight);
}

static bool has_only_checkpoints(const struct flight *flight)
{
    if (!spec_of(flight)->checkpoint.count || flight->streams[STREAM_STDOUT].length)
        return false;
    AUTO(checkpoints_free) struct checkpoints found = {0};
    checkpoints_find(&found, flight->out, &spec_of(flight)->checkpoint);
    return found.names.count && !found.others;
}

/* For one that was warned and exited 0: false, with the reason, if it shows that it is not done.
 * Where the user gave no test of that, its result says what is in doubt. */
static bool may_be_done(struct flight *flight, struct error *why)
{
    const struct spec *spec = spec_of(flight);
    if (spec->collect) {
        bool whole = collect(flight, why);
        str_set(&flight->analysis_errors, NULL);
        return whole;
    }
    if (spec->expect.count || spec->check)
        return true;
    if (has_only_checkpoints(flight))
        return error_set(why, "it left nothing but checkpoints");
    str_set(&flight->verdict.detail,
            str_dup("it left after the --warn signal; --expect would tell whether it was done"));
    return true;
}

static void checked(struct flight *flight, const struct pool_event *ended)
{
    struct evidence evidence = ended->evidence;
    AUTO(verdict_free) struct verdict verdict = {0};
    AUTO(strbuf_free) struct strbuf log = {0};
    if (ended->err.length)
        strbuf_add(&log, ended->err.bytes, ended->err.length);
    AUTO(str_free) char *part = take_failed_part(flight, RECIPE_CHECK, &log, &evidence);
    diagnose(flight->runner->setup.diagnoser, &evidence, &verdict);
    name_failed_part(&verdict, part);
    /* What is learned from this task must leave room for its check. */
    int64_t *peak_bytes = &flight->end.usage.peak_mem_bytes;
    *peak_bytes = MAX(*peak_bytes, evidence.usage.peak_mem_bytes);
    if (verdict.status == STATUS_CANCELLED || verdict.status == STATUS_INTERRUPTED) {
        overrule(flight, verdict.status, STEAL(verdict.detail));
    } else if (verdict.status == STATUS_OUT_OF_MEMORY) {
        overrule(flight, verdict.status, str_printf("--check: %s", verdict.detail));
    } else if (verdict.status != STATUS_OK && flight->warned) {
        left_when_warned(flight, "--check failed");
        return;
    } else if (verdict.status != STATUS_OK) {
        overrule(flight, STATUS_INCOMPLETE, str_printf("--check failed: %s", verdict.detail));
    }
    commit(flight);
}

static void check_completeness(struct flight *flight)
{
    AUTO(error_clear) struct error why = {0};
    struct recipe_values values = flight_values(flight);
    bool as_expected = inspect_expected(flight->runner->setup.recipe, &values.template, &why);
    if (flight->warned && !(as_expected && may_be_done(flight, &why))) {
        left_when_warned(flight, why.what);
        return;
    }
    if (!as_expected) {
        fall_short(flight, &why);
    } else if (spec_of(flight)->check) {
        if (flight_check(flight, RECIPE_CHECK, flight->checkpoint, checked, &why)) {
            if (flight->stop)
                pool_stop(flight->slot, flight->stop, true);
            return;
        }
        overrule(flight, STATUS_INTERRUPTED, str_dup(why.what));
    }
    commit(flight);
}

/* The fault is the command's and not this task's, which stays to be run once that is mended. */
static void blame_program(struct flight *flight, const char *what)
{
    AUTO(error_clear) struct error err = {0};
    const struct strbuf *log = &flight->streams[STREAM_STDERR];
    error_write_what(&err, "%s", what);
    const char *cause = strstr(what, ": ");
    AUTO(str_free) char *said = str_printf("%s\n", cause ? cause + 2 : what);
    if (log->length && !str_equal(log->data, said))
        error_note(&err, "%.*s", (int)log->length - (log->data[log->length - 1] == '\n'),
                   log->data);
    flight->runner->fault_of_program |= !flight->runner->fault.what;
    flight_fault(flight, &err);
    overrule(flight, STATUS_INTERRUPTED, str_dup(what));
}

/* An error in a worker's answer is judged as a failing program's last words would be. */
static void judge_worker(struct flight *flight, const struct pool_event *ended,
                         struct evidence *evidence)
{
    const char *line = ended->answer;
    AUTO(answer_free) struct answer answer = {0};
    struct strbuf *log = &flight->streams[STREAM_STDERR];
    if (line)
        protocol_read_answer(line, flight->ticket->spec->task->id, &answer);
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
    judge(flight, evidence);

    if (answer.result)
        strbuf_puts(&flight->streams[STREAM_RESULT], answer.result);
    if (failure && flight->verdict.status == STATUS_ERROR)
        str_set(&flight->verdict.detail, str_ndup(failure, MIN(strcspn(failure, "\n"), 300)));
    if (answer.fatal && flight->verdict.status == STATUS_ERROR) {
        AUTO(str_free) char *what = str_printf("the worker cannot start: %s", answer.error);
        blame_program(flight, what);
    }
}

static void keep_stream(struct flight *flight, enum stream_kind which, const struct capture *from)
{
    if (from->length)
        strbuf_add(&flight->streams[which], from->bytes, from->length);
    flight->end.streams[which].in_file = from->in_file;
}

void landing_begin(struct flight *flight, const struct pool_event *ended)
{
    const struct spec *spec = spec_of(flight);
    struct evidence evidence = ended->evidence;
    struct end *end = &flight->end;
    tenancy_testify(&flight->tenancy, &evidence);
    end->usage = evidence.usage;
    end->exit_code = evidence.exit_code;
    end->signal = evidence.signal;
    end->cost = (float)(flight->ticket->hourly_cost * evidence.usage.elapsed_s / 3600);
    end->notes.used_worker = ended->used_worker;
    flight->warned = evidence.warned;
    flight->read_stdin = ended->read_stdin;
    keep_stream(flight, STREAM_STDOUT, &ended->out);
    keep_stream(flight, STREAM_STDERR, &ended->err);
    checkpoints_free(&flight->checkpoints);

    if (spec->worker || spec->python)
        judge_worker(flight, ended, &evidence);
    else
        judge_command(flight, &evidence);
    if (succeeded(flight) && ended->cut_file)
        overrule(flight, STATUS_INCOMPLETE,
                 str_printf("a process that it left running was killed while writing '%s'; end the "
                            "command with 'wait'",
                            ended->cut_file));
    if (flight->verdict.faulty_device)
        tenancy_blame(&flight->tenancy);
    const char *program = recipe_program(flight->runner->setup.recipe);
    int failure = evidence.start_errno;
    if (program && (failure == ENOENT || failure == EACCES || failure == ENOEXEC)) {
        AUTO(str_free) char *what = str_printf("cannot run '%s': %s", program, strerror(failure));
        blame_program(flight, what);
    }

    if (succeeded(flight))
        check_completeness(flight);
    else
        keep_checkpoints(flight);
}
