#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/announce.h"
#include "cli/drive.h"
#include "cli/file_check.h"
#include "coordinator/stage.h"
#include "input/list.h"
#include "learn/autosize.h"
#include "os/file.h"
#include "os/safe_path.h"
#include "report/records.h"
#include "report/replace.h"
#include "store/outputs.h"
#include "store/streams.h"

static bool add_only_task(struct tasklist *tasks, const char *input, struct error *err)
{
    struct task task = {.id = "exec", .size_bytes = -1, .kind = TASK_ROW}; /* which has no input */
    struct stat st;
    AUTO(str_free) char *id = input ? list_file_id(input) : NULL;
    if (input && stat(input, &st) != 0)
        return error_errno(err, "cannot use '%s', which --input names", input);
    if (input)
        task = (struct task){.id = id,
                             .input = input,
                             .size_bytes = S_ISREG(st.st_mode) ? st.st_size : -1,
                             .mtime_ns = task_mtime_ns(&st),
                             .kind = S_ISREG(st.st_mode) ? TASK_FILE : TASK_WORD};
    tasklist_add(tasks, &task);
    return true;
}

static void on_notice(void *context, const char *text)
{
    (void)context;
    AUTO(str_free) char *printable = text_printable(text);
    fprintf(stderr, "snug: %s\n", printable);
}

static bool write_to(void *stream, const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, stream) == length;
}

static bool pass_output_on(const struct plan *plan, const struct history *history,
                           struct error *err)
{
    if (plan->def->spec->jobs == 0)
        return true;
    const struct attempt *last = history->last;
    if (!plan->def->spec->quiet)
        streams_read(plan->ledger, history, last, STREAM_STDOUT, write_to, stdout, err);
    fflush(stdout);
    streams_read(plan->ledger, history, last, STREAM_STDERR, write_to, stderr, err);
    return !err->what;
}

/* Prints why the command failed, unless it exited with an error and so has said why itself. */
static void print_cause(const struct task_view *task_view)
{
    if (task_view->status == STATUS_OK || task_view->status == STATUS_ERROR)
        return;
    AUTO(strbuf_free) struct strbuf line = {0}, next = {0};
    strbuf_puts(&line, status_name(task_view->status));
    if (task_view->detail)
        strbuf_printf(&line, ": %s", task_view->detail);
    if (task_view->status != STATUS_INTERRUPTED && task_view->status != STATUS_CANCELLED)
        task_view_add_next(&next, task_view); /* there is no run to resume */
    if (next.length)
        strbuf_printf(&line, "; %s", next.data);
    on_notice(NULL, line.data);
}

/* Checks that --record can be written. It is called first, since afterwards the record would be
 * lost. */
static bool check_record(const char *path, struct error *err)
{
    struct stat st;
    AUTO(str_free) char *dir = path ? path_dir(path) : NULL;
    bool exists = path && stat(path, &st) == 0;
    if (exists && !replace_check_named(path, DERIVED_RECORD, err)) {
        error_hint(err, "move it away, or name another file with --record");
        return false;
    }
    if (exists && S_ISDIR(st.st_mode))
        errno = EISDIR;
    else if (!path || access(exists ? path : dir, W_OK) == 0)
        return true;
    return error_errno(err, "cannot write '%s', which --record names", path);
}

static bool write_record(const char *path, const struct ledger *ledger,
                         const struct task_view *task_view, struct error *err)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    records_add_json(&line, ledger, task_view, NULL);
    AUTO(stream_close) FILE *file = fopen(path, "we");
    if (file && write_to(file, line.data, line.length) && fflush(file) == 0)
        return true;
    return error_errno(err, "cannot write '%s', which --record names", path);
}

/* The command's own exit status, or a failure status if it exited 0 and still failed. */
static int exit_status_of(const struct task_view *task_view)
{
    const struct attempt *last = task_view->last;
    if (task_view->status == STATUS_OK)
        return EXIT_ALL_OK;
    if (last && last->signal)
        return EXIT_SIGNAL_BASE + last->signal;
    return last && last->exit_code > 0 ? last->exit_code : EXIT_SOME_FAILED;
}

static bool has_result(const struct ledger *ledger, const struct task_view *task_view)
{
    AUTO(str_free) char *path = outputs_result_path(ledger, task_view->id);
    if (task_view->status != STATUS_OK || !task_view->last || !task_view->last->has_out ||
        rmdir(path) == 0)
        return false;
    AUTO(str_free) char *notice = str_printf("what it left in {out} is in %s", path);
    on_notice(NULL, notice);
    return true;
}

/* *keep is whether the run directory holds files that the command made. */
static int execute(struct stage *stage, const struct invocation *call, bool *keep,
                   struct error *err)
{
    stage->spec.command_as_given = true;
    struct tasklist *tasks = stage_fresh_plan(stage, &stage->site);
    const struct plan *plan = stage->plan;
    if (!add_only_task(tasks, call->flags.input, err) || !planner_open(stage->planner, err) ||
        !autosize_make_plan(stage->planner, err) || !file_check(plan, err) ||
        !stage_check(stage, true, err))
        return stage_refusal_status(stage);
    announce_plan(plan);

    AUTO(session_free) struct session *session = session_new(on_notice, NULL);
    struct progress progress;
    if (stage->spec.on != ON_LOCAL)
        session_cancel_on_any_signal(session);
    if (!drive_run((struct run_setup){stage, session, .pass_stdin = true}, call, &progress, err))
        return EXIT_REFUSED;
    int status = drive_status(session, &progress, err);
    struct task_view task_view = task_view_of(plan->ledger, plan->def->tasks.items[0].id);
    if (err->what)
        return status;
    if ((task_view.last && !pass_output_on(plan, task_view.history, err)) ||
        (call->flags.record && !write_record(call->flags.record, plan->ledger, &task_view, err)))
        return EXIT_CANNOT_GO_ON;
    print_cause(&task_view);
    *keep = has_result(plan->ledger, &task_view);
    return session_state(session)->signal ? status : exit_status_of(&task_view);
}

/* Fails if standard input has data, which a job's command never gets. What is typed at a terminal
 * is for the next command. */
static bool check_no_input(struct error *err)
{
    int unread = 0;
    if (isatty(STDIN_FILENO) || ioctl(STDIN_FILENO, FIONREAD, &unread) != 0 || !unread)
        return true;
    error_hint(err, "give the command a file's name instead; or, if that input is not meant for "
                    "it,\nadd < /dev/null");
    return error_set(err, "standard input has data, which does not reach a job");
}

static bool check_cluster(const struct spec *spec, struct error *err)
{
    if (spec->on == ON_LOCAL)
        return true;
    if (spec->detach) {
        error_hint(err, "leave out --detach, or use 'snug run'");
        return error_set(err, "exec waits for its command, so it cannot detach");
    }
    if (!check_no_input(err))
        return false;
    struct stat input; /* a pipe may be a caller's, which stays empty */
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode))
        on_notice(NULL, "warning: standard input does not reach a job, so exec fails if any "
                        "arrives");
    return true;
}

/* Makes a temporary run directory. For a cluster it is in the working directory, since each node
 * has its own /tmp. */
static bool make_run_dir(struct spec *spec, struct error *err)
{
    const char *temp = getenv("TMPDIR");
    bool local = spec->on == ON_LOCAL;
    str_set(&spec->dir, local ? path_join(temp && *temp ? temp : "/tmp", "snug-exec-XXXXXX")
                              : str_dup(".snug-exec-XXXXXX"));
    if (mkdtemp(spec->dir))
        return true;
    error_write_errno(err, "cannot create the temporary directory '%s'", spec->dir);
    error_hint(err, "%s a directory that you can write to",
               local ? "set TMPDIR to" : "run it from");
    return false;
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(campaigns_close) struct campaigns *campaigns = campaigns_open(call, err);
    AUTO(stage_close) struct stage stage = {0};
    if (!campaigns || !check_record(call->flags.record, err) ||
        !stage_open(&stage, campaigns, 0, err) || !stage_enter(&stage, err))
        return EXIT_REFUSED;
    if (!check_cluster(&stage.spec, err) || !make_run_dir(&stage.spec, err))
        return EXIT_REFUSED;
    bool keep = false;
    int status = execute(&stage, call, &keep, err);
    if (status == EXIT_ALL_OK && stage.spec.on != ON_LOCAL && !check_no_input(err))
        status = EXIT_SOME_FAILED;
    planner_free(&stage.planner);
    if (!keep)
        safe_remove(AT_FDCWD, stage.spec.dir);
    return status;
}

const struct subcommand command_exec = {
    .name = "exec",
    .rank = 90,
    .summary = "run one command under limits, and pass on its output and exit status",
    .usage = "[OPTIONS] -- COMMAND...",
    .examples = "snug exec --mem 2G --max-mem 16G --time 1h -- assemble reads.fq\n"
                "snug exec --input big.bam --mem 'size*2 + 1G' --record used.json -- index big.bam",
    .run = run,
};
