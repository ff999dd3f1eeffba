#include "base/clock.h"
#include "base/text.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "store/streams.h"

#define LOOK_S 0.2

/* How far a task's logs have been printed: all attempts before n, and so much of that one. */
struct log_cursor {
    uint32_t n;
    int64_t offsets[STREAM_STDERR + 1];
};

/* For each history of a campaign; those that it has not met yet are zeroed. */
struct log_cursors {
    struct log_cursor *items;
    size_t count;
};

struct log_printer {
    const char *id; /* the one task to print, or NULL for all, with tags */
    size_t view;    /* that it is in */
    struct log_cursors *cursors;
    size_t cursor_count;

    char *tag;             /* of the stream that is being printed, or NULL */
    int64_t *offset;       /* the same */
    const void *open_line; /* the attempt whose last line has no end yet, or NULL */
    enum stream_kind in;   /* and in which stream */
    bool is_announced;     /* the attempt that runs has had its heading */
    bool any;              /* something was printed */
};

static void log_printer_free(struct log_printer *printer)
{
    for (size_t i = 0; i < printer->cursor_count; i++)
        free(printer->cursors[i].items);
    free(printer->cursors);
    free(printer->tag);
}

struct log_source {
    struct log_printer *printer;
    const struct attempt *attempt;
    enum stream_kind which;
};

/* Lines of two streams are never joined. */
static bool print_piece(void *context, const char *bytes, size_t length)
{
    const struct log_source *source = context;
    struct log_printer *printer = source->printer;
    if (printer->open_line &&
        (printer->open_line != source->attempt || printer->in != source->which)) {
        putchar('\n');
        printer->open_line = NULL;
    }
    *printer->offset += (int64_t)length;
    printer->in = source->which;
    printer->any = true;
    for (size_t part; length; bytes += part, length -= part) {
        const char *line_end = memchr(bytes, '\n', length);
        part = line_end ? (size_t)(line_end - bytes) + 1 : length;
        if (printer->tag && !printer->open_line)
            printf("%s\t", printer->tag);
        fwrite(bytes, 1, part, stdout);
        printer->open_line = line_end ? NULL : source->attempt;
    }
    return !ferror(stdout);
}

static bool print_attempt(struct log_printer *printer, struct ledger *ledger,
                          const struct history *history, const struct attempt *attempt,
                          struct log_cursor *cursor, struct error *err)
{
    for (int which = STREAM_STDOUT; which <= STREAM_STDERR; which++) {
        printer->offset = &cursor->offsets[which];
        if (!streams_read_from(ledger, history, attempt, which, *printer->offset, print_piece,
                               &(struct log_source){printer, attempt, which}, err))
            return false;
    }
    return true;
}

/* Prints what is new of each attempt from the cursor's on. */
static bool print_task(struct log_printer *printer, struct ledger *ledger,
                       const struct history *history, struct log_cursor *cursor, struct error *err)
{
    for (; cursor->n <= history->last->n; *cursor = (struct log_cursor){.n = cursor->n + 1}) {
        const struct attempt *attempt = history_attempt(history, cursor->n);
        if (!attempt || (attempt->is_follower && !printer->id))
            continue;
        if (printer->id && printer->any && !printer->is_announced) {
            fflush(stdout);
            fprintf(stderr, "%s-- attempt %u --\n", printer->open_line ? "\n" : "", attempt->n);
        }
        printer->is_announced = attempt->status == STATUS_RUNNING;
        if (!print_attempt(printer, ledger, history, attempt, cursor, err))
            return false;
        if (attempt->status == STATUS_RUNNING)
            break;
    }
    return true;
}

/* At the first look, only a task's latest attempt counts; and of all tasks, only those that run. */
static struct log_cursor first_cursor(const struct log_printer *printer,
                                      const struct history *history)
{
    if (!history->last)
        return (struct log_cursor){.n = 1};
    return (struct log_cursor){.n = history->last->n +
                                    (!printer->id && history->status != STATUS_RUNNING)};
}

static bool print_campaign(struct log_printer *printer, const struct views *views, size_t view,
                           bool is_first, struct error *err)
{
    struct ledger *ledger = views->items[view].ledger;
    while (printer->cursor_count <= view)
        ARRAY_PUSH(printer->cursors, printer->cursor_count);
    struct log_cursors *cursors = &printer->cursors[view];
    for (size_t i = 0; i < (printer->id ? 1 : ledger_count(ledger)); i++) {
        const struct history *history =
            printer->id ? ledger_find(ledger, printer->id) : ledger_at(ledger, i);
        if (!history)
            continue;
        if (i == cursors->count)
            *ARRAY_PUSH(cursors->items, cursors->count) =
                is_first ? first_cursor(printer, history) : (struct log_cursor){.n = 1};
        if (!history->last || cursors->items[i].n > history->last->n)
            continue;
        AUTO(str_free)
        char *label = views->count > 1 ? str_printf("%s: %s", ledger_name(ledger), history->id)
                                       : str_dup(history->id);
        str_set(&printer->tag, printer->id ? NULL : text_printable(label));
        if (!print_task(printer, ledger, history, &cursors->items[i], err))
            return false;
    }
    return true;
}

/* Whether more may come: the task is under way, or a retry of it may yet be decided. */
static bool may_go_on(const struct log_printer *printer, const struct views *views)
{
    if (!printer->id) {
        for (size_t i = 0; i < views->count; i++)
            if (view_activity(views->items[i].ledger).live)
                return true;
        return false;
    }
    const struct ledger *ledger = views->items[printer->view].ledger;
    struct task_view task = task_view_of(ledger, printer->id);
    bool is_settled =
        task.status >= STATUS_WITHDRAWN &&
        (task.status <= STATUS_OK || task.status == STATUS_INFEASIBLE ||
         (task.decision && task.decision->verb != NEXT_RETRY && task.decision->verb != NEXT_WAIT));
    return !is_settled && view_activity(ledger).live;
}

static void say_why_nothing(const struct log_printer *printer, const struct views *views)
{
    const struct ledger *ledger = views->items[printer->view].ledger;
    AUTO(error_clear) struct error note = {0};
    if (printer->id) {
        struct task_view task = task_view_of(ledger, printer->id);
        error_write_what(&note, "'%s' is %s, and has %s", task.id, status_name(task.status),
                         task.history && task.history->last ? "printed nothing" : "not started");
    } else {
        error_write_what(&note, "no running task has printed anything");
        error_hint(&note, "'snug logs TASK' shows the logs of any task");
    }
    error_print_as(&note, "note", stderr);
}

static bool print_logs(const struct invocation *call, struct views *views,
                       struct log_printer *printer, struct error *err)
{
    for (bool is_first = true;; is_first = false) {
        double began_s = clock_now_s();
        if (!is_first && !lookup_refresh(call, views, err))
            return false;
        for (size_t i = 0; i < views->count; i++)
            if ((!printer->id || i == printer->view) &&
                !print_campaign(printer, views, i, is_first, err))
                return false;
        if (fflush(stdout) != 0 || !call->flags.watch || !may_go_on(printer, views))
            return true;
        clock_sleep_s(MAX(LOOK_S, MIN(4 * (clock_now_s() - began_s), 1)));
    }
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(views_close) struct views views = {0};
    AUTO(log_printer_free) struct log_printer printer = {0};
    AUTO(str_free) char *id = NULL;
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return EXIT_REFUSED;
    if (call->operands.count) {
        const struct task *task =
            lookup_busiest(&views, call->operands.items[0], &printer.view, err);
        if (!task)
            return EXIT_REFUSED;
        printer.id = id = str_dup(task->id);
    }
    if (!print_logs(call, &views, &printer, err))
        return EXIT_CANNOT_GO_ON;
    if (printer.open_line)
        putchar('\n');
    if (!printer.any)
        say_why_nothing(&printer, &views);
    return EXIT_ALL_OK;
}

const struct subcommand command_logs = {
    .name = "logs",
    .rank = 35,
    .summary = "print what a task has written so far, running or not, from any host",
    .usage = "[OPTIONS] [TASK]",
    .examples = "snug logs cifs/ABAVIJ.cif\n"
                "snug logs -f",
    .run = run,
};
