#include "report/explain.h"

#include "os/file.h"
#include "plan/currency.h"
#include "report/phrase.h"
#include "report/reproduce.h"
#include "report/suggest.h"
#include "report/terminal.h"
#include "store/outputs.h"

enum { LABEL_WIDTH = 13, LAST_LOG_LINES = 10, EARLIER_LOG_LINES = 3 };

struct explainer {
    struct strbuf *out;
    struct ledger *ledger;
    const struct tasklist *tasks;
    struct task_view task_view;
    bool colour;
};

static void add_label(const struct explainer *explainer, const char *label)
{
    terminal_add(explainer->out, explainer->colour, TINT_DIM, "  %-*s", LABEL_WIDTH, label);
}

/* Appends a labelled line, or nothing where there is no text. */
static void add_field(const struct explainer *explainer, const char *label, const char *text)
{
    if (!text || !*text)
        return;
    add_label(explainer, label);
    terminal_add(explainer->out, false, TINT_NONE, "%s", text);
    strbuf_putc(explainer->out, '\n');
}

/* Uses the text up. */
static void add_built(const struct explainer *explainer, const char *label, struct strbuf *text)
{
    add_field(explainer, label, text->data);
    strbuf_free(text);
}

static const char *comma(const struct strbuf *text)
{
    return text->length ? ", " : "";
}

static void add_heading(const struct explainer *explainer, const struct attempt *attempt)
{
    terminal_add(explainer->out, explainer->colour, TINT_BOLD, "attempt %u: ", attempt->n);
    terminal_add(explainer->out, explainer->colour, terminal_tint(attempt->status), "%s",
                 status_name(attempt->status));
    if (attempt->n <= explainer->task_view.history->redo_after)
        strbuf_puts(explainer->out, " (superseded)");
    strbuf_putc(explainer->out, '\n');

    struct strbuf text = {0};
    strbuf_puts(&text, phrase_moment(attempt->started_s).text);
    if (attempt->origin->host)
        strbuf_printf(&text, " on %s", attempt->origin->host);
    if (attempt->origin->job_id)
        strbuf_printf(&text, ", job %s", attempt->origin->job_id);
    if (attempt->tier)
        strbuf_printf(&text, ", tier %s", attempt->tier);
    add_built(explainer, "started", &text);
}

static void add_request(const struct explainer *explainer, const struct attempt *attempt,
                        const struct attempt_notes *notes)
{
    struct strbuf text = {0};
    phrase_add_request(&text, notes->first.cpus ? &notes->first : attempt->request);
    for (size_t i = 0; i < notes->shrunk.count; i++)
        strbuf_printf(&text, ", %s shrunk to %s", notes->shrunk.items[i].name,
                      notes->shrunk.items[i].value);
    if (notes->resumed_from)
        strbuf_puts(&text, ", from a checkpoint");
    add_built(explainer, "request", &text);
    if (notes->batch.count > 1) {
        strbuf_printf(&text, "%s, from '%s' to '%s'", phrase_count(notes->batch.count, "task").text,
                      notes->batch.items[0].id, notes->batch.items[notes->batch.count - 1].id);
        add_built(explainer, "batch", &text);
    }
    const struct decision *before = replay_decision(explainer->task_view.history, attempt->n - 1);
    if (!before || !str_equal(before->reason, notes->why))
        add_field(explainer, "because", notes->why);
    if (notes->first.cpus) {
        strbuf_puts(&text, "to ");
        phrase_add_request(&text, attempt->request);
        add_built(explainer, "stretched", &text);
    }
}

static void add_use(const struct explainer *explainer, const struct attempt *attempt)
{
    const struct usage *usage = &attempt->usage;
    struct strbuf text = {0};
    if (usage->peak_mem_bytes >= 0)
        strbuf_printf(&text, "mem %s at the peak", show_bytes(usage->peak_mem_bytes).text);
    if (usage->peak_vram_bytes > 0)
        strbuf_printf(&text, "%svram %s", comma(&text), show_bytes(usage->peak_vram_bytes).text);
    if (usage->elapsed_s >= 0)
        strbuf_printf(&text, "%stime %s", comma(&text), show_seconds(usage->elapsed_s).text);
    if (usage->cpu_s >= 0)
        strbuf_printf(&text, "%sCPU time %s", comma(&text), show_seconds(usage->cpu_s).text);
    if (attempt->cost > 0)
        strbuf_printf(&text, "%s%s", comma(&text),
                      phrase_spending(BUDGET_COST, attempt->cost).text);
    add_built(explainer, "used", &text);
}

static bool repeats_detail(const struct attempt_notes *notes)
{
    static const char lead[] = "the log says: ";
    const char *quote = strstr(notes->evidence, lead);
    bool only_exit = quote && str_starts(notes->evidence, "exit ") &&
                     strchr(notes->evidence, ';') == quote - strlen("; ");
    return notes->detail &&
           strstr(notes->detail, only_exit ? quote + strlen(lead) : notes->evidence);
}

static void add_ending(const struct explainer *explainer, const struct attempt *attempt,
                       const struct attempt_notes *notes)
{
    static const char *const doubts[] = {[CONFIDENCE_CERTAIN] = "",
                                         [CONFIDENCE_LIKELY] = " (likely)",
                                         [CONFIDENCE_LOW] = " (uncertain)"};
    struct strbuf text = {0};
    if (attempt->signal)
        strbuf_printf(&text, "by signal %d (%s)", attempt->signal, strsignal(attempt->signal));
    else if (attempt->exit_code > 0)
        strbuf_printf(&text, "with exit status %d", attempt->exit_code);
    add_built(explainer, "ended", &text);
    if (notes->detail)
        strbuf_printf(&text, "%s%s", notes->detail, doubts[notes->confidence]);
    add_built(explainer, attempt->status == STATUS_OK ? "warning" : "cause", &text);
    if (notes->evidence && !repeats_detail(notes))
        add_field(explainer, "evidence", notes->evidence);
    add_field(explainer, "errors", notes->analysis_errors);
    add_field(explainer, "saved", notes->checkpoint ? "a valid checkpoint" : NULL);
}

static void add_files(const struct explainer *explainer, const struct attempt *attempt,
                      bool is_last)
{
    AUTO(place_free)
    struct place place = outputs_place(explainer->ledger, explainer->task_view.id, attempt->n);
    if (!attempt->has_out || (attempt->status == STATUS_OK && !is_last))
        return;
    AUTO(str_free)
    char *files = attempt->status == STATUS_OK
                      ? outputs_result_path(explainer->ledger, explainer->task_view.id)
                      : outputs_partial_path(&place);
    add_field(explainer, attempt->status == STATUS_OK ? "result" : "files", files);
}

/* Its last lines, then where to find all of it. */
static void add_log(const struct explainer *explainer, const struct attempt *attempt,
                    enum stream_kind which, size_t most)
{
    bool is_errors = which == STREAM_STDERR;
    AUTO(strvec_free) struct strvec lines = {0};
    task_view_log_lines(explainer->ledger, &explainer->task_view, attempt, which, most, &lines);
    for (size_t i = 0; i < lines.count; i++) {
        add_label(explainer, i ? "" : is_errors ? "stderr" : "stdout");
        strbuf_printf(explainer->out, "| %s\n", lines.items[i]);
    }
    if (is_errors ? attempt->stderr_in_file : attempt->stdout_in_file) {
        AUTO(place_free)
        struct place place = outputs_place(explainer->ledger, explainer->task_view.id, attempt->n);
        AUTO(str_free) char *path = outputs_stream_path(&place, which);
        add_field(explainer, "  all of it", path);
    } else if (lines.count == most) {
        AUTO(str_free)
        char *cat = str_printf("cat%s --attempt %u", is_errors ? " --stderr" : "", attempt->n);
        AUTO(str_free)
        char *command = suggest_reader(explainer->ledger, cat, explainer->task_view.id);
        add_label(explainer, "  all of it");
        strbuf_printf(explainer->out, "%s\n", command);
    }
}

static void add_attempt(const struct explainer *explainer, const struct attempt *attempt,
                        bool is_last)
{
    const struct attempt_notes *notes =
        attempt->notes ? attempt->notes : &(struct attempt_notes){0};
    strbuf_putc(explainer->out, '\n');
    add_heading(explainer, attempt);
    add_request(explainer, attempt, notes);
    add_use(explainer, attempt);
    add_ending(explainer, attempt, notes);
    add_files(explainer, attempt, is_last);
    size_t most = is_last ? LAST_LOG_LINES : EARLIER_LOG_LINES;
    if (is_last || !attempt->has_stderr)
        add_log(explainer, attempt, STREAM_STDOUT, most);
    add_log(explainer, attempt, STREAM_STDERR, most);
    const struct decision *decision = replay_decision(explainer->task_view.history, attempt->n);
    add_field(explainer, "next", decision && !is_last ? decision->reason : NULL);
}

/* Takes the command. */
static void add_command(const struct explainer *explainer, const char *purpose, char *command)
{
    if (command)
        terminal_add_command(explainer->out, explainer->colour, purpose, command);
    free(command);
}

/* The glob for this task alone. A bare name would also match the base names of others. */
static char *own_glob(const struct explainer *explainer)
{
    const char *id = explainer->task_view.id;
    struct strbuf glob = {0};
    for (size_t i = 0; i < explainer->tasks->count && !glob.length; i++) {
        const struct task *task = &explainer->tasks->items[i];
        if (!str_equal(task->id, id) && str_equal(path_base(task->input ?: task->id), id))
            strbuf_puts(&glob, "./");
    }
    for (; *id; id++)
        strbuf_printf(&glob, "%s%c", strchr("*?[\\", *id) ? "\\" : "", *id);
    return strbuf_take(&glob);
}

static char *run_only(const struct explainer *explainer, const char *flags)
{
    AUTO(strvec_free) struct strvec words = {0};
    strvec_push(&words, "--only");
    strvec_take(&words, own_glob(explainer));
    strvec_split(&words, flags, ' ');
    return suggest_recorded_run(explainer->ledger, &explainer->task_view, &words, FOR_OWNER);
}

static char *in_foreground(const struct explainer *explainer)
{
    AUTO(json_free) struct json *settings = view_settings_of(ledger_latest(explainer->ledger));
    bool on_cluster = explainer->task_view.history->last->origin->job;
    AUTO(str_free)
    char *flags = str_printf("%s%s--jobs 0 --rerun", on_cluster ? "--on local " : "",
                             json_is_true(json_get(settings, "detach")) ? "--detach=false " : "");
    return run_only(explainer, flags);
}

static void add_commands(const struct explainer *explainer)
{
    const struct task_view *task_view = &explainer->task_view;
    const struct decision *decision = task_view->decision;
    const struct attempt *last = task_view->history->last;
    AUTO(strvec_free) struct strvec lacking = {0};
    const struct task *task = tasklist_find(explainer->tasks, task_view->id);
    struct task unlisted = {.id = task_view->id};
    char *by_hand = reproduce_command(explainer->ledger, task ?: &unlisted, last, &lacking);
    AUTO(str_free) char *names = strvec_join(&lacking, ", ");
    AUTO(str_free)
    char *purpose = str_printf("to repeat the last attempt by hand, with no limits%s%s",
                               lacking.count ? ", once you have set " : "", names);
    strbuf_putc(explainer->out, '\n');
    if (!by_hand || lacking.count)
        add_command(explainer, "to repeat it in the foreground, with no limits",
                    in_foreground(explainer));
    add_command(explainer, purpose, by_hand);
    if (task_view->status == STATUS_STALE && task_view->history->currency != STALE_UPSTREAM &&
        task_view->history->currency > STALE_UNCHECKED)
        add_command(explainer, "to redo just this task", run_only(explainer, "--rerun-stale"));
    if (decision && decision->flag)
        add_command(explainer, "to retry just this task", run_only(explainer, decision->flag));
}

struct file_list {
    const struct explainer *explainer;
    size_t count;
};

static void add_dependency(void *context, const struct observed_file *file)
{
    static const char *const states[] = {[FILE_SAME] = "",
                                         [FILE_TOUCHED] = "",
                                         [FILE_MISSING] =
                                             " (no such file, which makes nothing stale)",
                                         [FILE_DIFFERENT] = " (changed)",
                                         [FILE_UNVERIFIED] = " (new timestamp or inode)"};
    struct file_list *list = context;
    bool during = stale_changed_while_running(file);
    AUTO(str_free)
    char *path = path_join(file->dep->role == ROLE_STAGE ? ledger_dir(list->explainer->ledger) : "",
                           file->dep->path);
    AUTO(str_free)
    char *text =
        str_printf("%s%s", path, during ? " (changed while the task ran)" : states[file->state]);
    if (!list->count)
        strbuf_putc(list->explainer->out, '\n');
    add_field(list->explainer, list->count++ ? "" : "depends on", text);
}

static void add_dependencies(const struct explainer *explainer)
{
    currency_visit_files(explainer->ledger, explainer->task_view.history, add_dependency,
                         &(struct file_list){explainer, .count = 0});
}

void explain_add(struct strbuf *out, const struct view *view, const char *id, bool colour)
{
    struct ledger *ledger = view->ledger;
    const struct explainer explainer = {out, ledger, &view->tasks, task_view_of(ledger, id),
                                        colour};
    const struct task_view *task_view = &explainer.task_view;
    size_t count = 0;
    AUTO(ptr_free) const struct attempt **attempts = task_view_attempts(task_view, &count);
    terminal_add(out, colour, TINT_BOLD, "%s", id);
    terminal_add(out, colour, TINT_NONE, " in %s: ", ledger_name(ledger));
    terminal_add(out, colour, terminal_tint(task_view->status), "%s",
                 status_name(task_view->status));
    strbuf_printf(out, ", %s\n", count ? phrase_count(count, "attempt").text : "not started");
    add_field(&explainer, "because", task_view->history ? task_view->history->note : NULL);
    const struct assignment *assignment =
        task_view->history ? task_view->history->assignment : NULL;
    if (task_view->status == STATUS_QUEUED && assignment && assignment->chunk->job->submission)
        add_field(&explainer, "job", assignment->chunk->job->submission->job_id);

    for (size_t i = 0; i < count; i++)
        add_attempt(&explainer, attempts[i], i + 1 == count);
    add_dependencies(&explainer);
    struct strbuf next = {0};
    task_view_add_next(&next, task_view);
    AUTO(str_free) char *placed = suggest_in_text(explainer.ledger, strbuf_text(&next));
    strbuf_resize(&next, 0);
    strbuf_puts(&next, placed);
    add_built(&explainer, "next", &next);
    if (count)
        add_commands(&explainer);
}
