#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "report/phrase.h"
#include "store/streams.h"

struct cat_state {
    const struct view *view;
    bool standard_error, tag;
    int64_t attempt; /* 0: the last */
    char *label;     /* for --tag: what goes before each line of the current task */
    bool within_line;
    struct map batches; /* by their leaders, those that are printed, to the attempt */
    size_t left_out;
    struct task_view first_left_out;
    bool failed;
    int write_errno;
};

static void cat_state_free(struct cat_state *printer)
{
    map_free(&printer->batches);
}

static bool print(void *context, const char *bytes, size_t length)
{
    struct cat_state *printer = context;
    for (size_t piece; length; bytes += piece, length -= piece) {
        const char *line_end = printer->tag ? memchr(bytes, '\n', length) : NULL;
        piece = line_end ? (size_t)(line_end - bytes) + 1 : length;
        if (printer->tag && !printer->within_line)
            printf("%s\t", printer->label);
        printer->within_line = printer->tag && !line_end;
        if (fwrite(bytes, 1, piece, stdout) != piece) {
            printer->write_errno = errno;
            return false;
        }
    }
    return true;
}

static const struct attempt *attempt_to_print(const struct cat_state *printer,
                                              const struct task_view *task_view)
{
    if (!printer->attempt)
        return task_view->status == STATUS_OK || printer->standard_error ? task_view->last : NULL;
    return history_attempt(task_view->history, printer->attempt);
}

/* Prints one task's log. An unreadable log does not stop the others; false only if standard output
 * cannot be written. */
static bool print_task(struct cat_state *printer, const char *id)
{
    struct task_view task_view = task_view_of(printer->view->ledger, id);
    const struct attempt *attempt = attempt_to_print(printer, &task_view);
    if (!attempt) {
        if (!printer->left_out++)
            printer->first_left_out = task_view;
        return true;
    }
    const char *leader = attempt_owner(attempt, task_view.history->id);
    if (map_get(&printer->batches, leader) == attempt->n)
        return true;
    if (attempt_batch(attempt).count > 1)
        map_add(&printer->batches, leader, attempt->n);
    AUTO(error_clear) struct error err = {0};
    printer->label = printer->tag ? text_printable(id) : NULL;
    bool whole =
        streams_read(printer->view->ledger, task_view.history, attempt,
                     printer->standard_error ? STREAM_STDERR : STREAM_STDOUT, print, printer, &err);
    if (printer->within_line)
        print(printer, "\n", 1);
    free(printer->label);
    if (whole)
        return true;
    if (err.what)
        error_print(&err, stderr);
    printer->failed = true;
    return err.what != NULL;
}

static void mention_left_out(const struct cat_state *printer)
{
    AUTO(error_clear) struct error note = {0};
    const struct task_view *first = &printer->first_left_out;
    if (printer->attempt)
        error_write_what(&note, "left out %s with no attempt %" PRId64,
                         phrase_count(printer->left_out, "task").text, printer->attempt);
    else if (printer->left_out == 1)
        error_write_what(&note, "left out '%s', whose status is %s", first->id,
                         status_name(first->status));
    else
        error_write_what(&note, "left out %s that %s, such as '%s' (%s)",
                         phrase_count(printer->left_out, "task").text,
                         printer->standard_error ? "have not run" : "are not ok", first->id,
                         status_name(first->status));
    fflush(stdout);
    error_print_as(&note, "note", stderr);
}

/* Which tasks the operands name, by position; with no operand, all. */
static bool *choose(const struct views *views, const struct strvec *operands, struct error *err)
{
    const struct view *view = &views->items[0];
    AUTO(ptr_free) bool *chosen = xcalloc(view->tasks.count + 1, sizeof *chosen);
    memset(chosen, !operands->count, view->tasks.count);
    for (size_t i = 0; i < operands->count; i++) {
        const struct task *task = lookup_task(view, operands->items[i]);
        if (!task) {
            lookup_no_such_task(views, operands->items[i], err);
            return NULL;
        }
        chosen[task - view->tasks.items] = true;
    }
    return STEAL(chosen);
}

static int cannot_write(int code, struct error *err)
{
    errno = code;
    if (code != EPIPE)
        error_write_errno(err, "cannot write to standard output");
    return EXIT_CANNOT_GO_ON;
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_LATEST, &views, err))
        return EXIT_REFUSED;
    AUTO(ptr_free) bool *chosen = choose(&views, &call->operands, err);
    if (!chosen)
        return EXIT_REFUSED;
    AUTO(cat_state_free)
    struct cat_state printer = {.view = views.items,
                                .standard_error = call->flags.standard_error,
                                .attempt = call->flags.attempt,
                                .tag = call->spec.tag};
    for (size_t i = 0; i < printer.view->tasks.count; i++)
        if (chosen[i] && !print_task(&printer, printer.view->tasks.items[i].id))
            return cannot_write(printer.write_errno, err);
    if (printer.left_out)
        mention_left_out(&printer);
    return printer.failed ? EXIT_CANNOT_GO_ON : EXIT_ALL_OK;
}

const struct subcommand command_cat = {
    .name = "cat",
    .rank = 50,
    .summary = "print the standard output of finished tasks, in input order",
    .usage = "[OPTIONS] [TASK...]",
    .examples = "snug cat > all.txt\n"
                "snug cat --stderr cifs/ABAVIJ.cif",
    .run = run,
};
