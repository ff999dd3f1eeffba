#include "cli/printer.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "store/streams.h"

enum { FLUSH_BYTES = 65536 };
enum output_state { STATE_OPEN, STATE_READY, STATE_DONE };

struct printer {
    const struct plan *plan;
    struct progress_line *line;
    bool silent, terminal, may_block;
    uint8_t *states; /* for each task */
    size_t next;     /* with --keep-order, the first task that is not done */
    struct strbuf tag, pending;
    bool within_line;
    int failure; /* errno */
};

struct printer *printer_open(const struct plan *plan, struct progress_line *line)
{
    struct stat out = {0}, null = {0};
    fstat(STDOUT_FILENO, &out);
    bool discarded =
        S_ISCHR(out.st_mode) && stat("/dev/null", &null) == 0 && null.st_rdev == out.st_rdev;
    struct printer *printer = xmalloc(sizeof *printer);
    *printer = (struct printer){
        .plan = plan,
        .line = line,
        .silent = plan->def->spec->quiet || plan->def->spec->collect || discarded,
        .terminal = isatty(STDOUT_FILENO),
        .may_block = !S_ISREG(out.st_mode),
        .states = xcalloc(plan->def->tasks.count, 1),
    };
    return printer;
}

void printer_close(struct printer *printer)
{
    if (!printer)
        return;
    free(printer->states);
    strbuf_free(&printer->tag);
    strbuf_free(&printer->pending);
    free(printer);
}

static bool told_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP));
}

/* Signals are blocked while tasks run, so a reader that stopped reading must not hold us in a
 * write. On a signal printing just ends, and the session hears of it next. */
static bool flush(struct printer *printer)
{
    struct strbuf *pending = &printer->pending;
    for (size_t done = 0; done < pending->length && !printer->silent;) {
        struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};
        if (printer->may_block && poll(&out, 1, 200) == 0) {
            printer->silent = told_to_stop();
            continue;
        }
        size_t length = MIN(pending->length - done, printer->may_block ? PIPE_BUF : SIZE_MAX);
        ssize_t n = write(STDOUT_FILENO, pending->data + done, length);
        if (n >= 0) {
            done += (size_t)n;
        } else if (errno != EINTR && errno != EAGAIN) {
            printer->failure = errno;
            printer->silent = true;
        }
    }
    strbuf_resize(pending, 0);
    return !printer->silent;
}

static bool take(void *context, const char *bytes, size_t length)
{
    struct printer *printer = context;
    for (const char *end = bytes + length; bytes < end;) {
        const char *newline =
            printer->tag.length ? memchr(bytes, '\n', (size_t)(end - bytes)) : NULL;
        const char *stop = newline ? newline + 1 : end;
        if (!printer->within_line && printer->tag.length)
            strbuf_add(&printer->pending, printer->tag.data, printer->tag.length);
        strbuf_add(&printer->pending, bytes, (size_t)(stop - bytes));
        printer->within_line = stop[-1] != '\n';
        bytes = stop;
        if (printer->pending.length >= FLUSH_BYTES && !flush(printer))
            return false;
    }
    return true;
}

static bool print_task(struct printer *printer, size_t task, struct error *err)
{
    const struct plan *plan = printer->plan;
    const char *id = plan->def->tasks.items[task].id;
    const struct history *history = printer->silent ? NULL : ledger_find(plan->ledger, id);
    bool ready = printer->states[task] == STATE_READY;
    printer->states[task] = STATE_DONE;
    if (!ready || !history || history->status != STATUS_OK || !history->last->has_stdout ||
        history->last->is_follower)
        return true;
    strbuf_resize(&printer->tag, 0);
    if (plan->def->spec->tag) {
        text_add_printable(&printer->tag, id, strlen(id));
        strbuf_putc(&printer->tag, '\t');
    }
    if (printer->terminal)
        progress_clear(printer->line);
    bool read =
        streams_read(plan->ledger, history, history->last, STREAM_STDOUT, take, printer, err);
    if (printer->tag.length && printer->within_line)
        take(printer, "\n", 1);
    return read || !err->what;
}

static bool conclude(struct printer *printer, struct error *err)
{
    flush(printer);
    if (printer->terminal)
        progress_hold(printer->line, printer->within_line);
    if (!printer->failure)
        return true;
    errno = printer->failure;
    printer->failure = 0;
    error_hint(err, "no result is lost: 'snug resume' goes on, and 'snug cat' prints them");
    return error_errno(err, "cannot write to standard output");
}

/* With `all`, tasks that are still open are passed over. */
static bool print_in_order(struct printer *printer, bool all, struct error *err)
{
    for (size_t i = printer->next; i < printer->plan->def->tasks.count; i++) {
        if (printer->states[i] == STATE_OPEN && !all)
            break;
        if (printer->states[i] == STATE_READY && !print_task(printer, i, err))
            return false;
        printer->next += i == printer->next && printer->states[i] == STATE_DONE;
    }
    return conclude(printer, err);
}

bool printer_begin(struct printer *printer, struct error *err)
{
    const struct plan *plan = printer->plan;
    for (size_t i = 0; i < plan->def->tasks.count; i++) {
        if (plan->choices[i] == CHOICE_KEEP_OK && !printer->terminal)
            printer->states[i] = STATE_READY;
        else if (plan->choices[i] < CHOICE_ADOPT)
            printer->states[i] = STATE_DONE;
    }
    for (size_t i = 0; i < plan->work.count && plan->def->spec->infeasible != INFEASIBLE_RUN; i++)
        if (!plan->work.items[i].feasible)
            FOR_EACH_MEMBER (task, &plan->work, &plan->work.items[i])
                printer->states[task] = STATE_DONE;
    return print_in_order(printer, !plan->def->spec->keep_order, err);
}

bool printer_settled(struct printer *printer, uint32_t task, struct error *err)
{
    const struct spec *spec = printer->plan->def->spec;
    printer->states[task] = spec->jobs == 0 ? STATE_DONE : STATE_READY; /* it printed for itself */
    if (spec->keep_order && task >= printer->next) /* else it is a late retry */
        return print_in_order(printer, false, err);
    return print_task(printer, task, err) && conclude(printer, err);
}

bool printer_finish(struct printer *printer, struct error *err)
{
    bool printed = print_in_order(printer, true, err);
    if (printer->terminal && printer->within_line && isatty(STDERR_FILENO))
        fputc('\n', stderr);
    return printed;
}
