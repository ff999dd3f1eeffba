#include "report/progress.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "report/terminal.h"

#define REDRAW_S 0.1
#define FIRST_PLAIN_S 10.0
#define RAREST_PLAIN_S 600.0
enum { MIN_BAR = 8, MAX_BAR = 30, GAP = 2 };

struct progress_line {
    FILE *stream;
    struct terminal terminal;
    char *drawn; /* what the terminal shows, or NULL */
    bool held;
    double due_s, plain_gap_s;
};

/* The line's parts, in the order shown. */
enum part {
    PART_NAME,
    PART_BAR,
    PART_DONE,
    PART_COUNTS,
    PART_MEMORY,
    PART_LEFT,
    PART_WAITING,
    PART_COUNT,
};

struct parts {
    struct strbuf text[PART_COUNT];
    size_t hidden_bytes; /* colour codes, which take no room */
};

static size_t unfinished(const struct progress *progress)
{
    const size_t *counts = progress->counts;
    return counts[STATUS_PENDING] + counts[STATUS_QUEUED] + counts[STATUS_RUNNING];
}

static void add_count(struct parts *parts, size_t count, const char *name, enum tint tint,
                      bool colour)
{
    struct strbuf *out = &parts->text[PART_COUNTS];
    if (!count)
        return;
    strbuf_puts(out, out->length ? ", " : "");
    size_t start = out->length;
    struct shown number = show_count((int64_t)count);
    terminal_add(out, colour, tint, "%s %s", number.text, name);
    parts->hidden_bytes += out->length - start - (strlen(number.text) + 1 + strlen(name));
}

/* With `lumped`, every way to end badly counts as "failed". */
static void set_counts(struct parts *parts, const size_t *counts, bool lumped, bool colour)
{
    strbuf_free(&parts->text[PART_COUNTS]);
    parts->hidden_bytes = 0;
    size_t failed = 0;
    for (int status = STATUS_OK; status < STATUS_COUNT; status++) {
        if (lumped && status != STATUS_OK)
            failed += counts[status];
        else
            add_count(parts, counts[status], status_name(status), terminal_tint(status), colour);
    }
    add_count(parts, failed, "failed", TINT_BAD, colour);
    add_count(parts, counts[STATUS_RUNNING], "running", TINT_NONE, colour);
    add_count(parts, counts[STATUS_QUEUED], "queued", TINT_NONE, colour);
}

static void set_bar(struct strbuf *out, size_t done, size_t total, size_t width)
{
    size_t filled = total ? done * width / total : 0;
    strbuf_free(out);
    strbuf_putc(out, '[');
    for (size_t i = 0; i < width; i++)
        strbuf_puts(out, i < filled ? "=" : i == filled ? ">" : " ");
    strbuf_putc(out, ']');
}

static size_t width_of(const struct parts *parts)
{
    size_t width = 0;
    for (int part = 0; part < PART_COUNT; part++)
        if (parts->text[part].length)
            width += parts->text[part].length + (width ? GAP : 0);
    return width - (parts->text[PART_COUNTS].length ? parts->hidden_bytes : 0);
}

/* Gives up the least useful parts until the line fits, then widens the bar if there is room. */
static void fit(struct parts *parts, const struct progress *progress, size_t columns, bool colour)
{
    static const enum part expendable[] = {PART_MEMORY, PART_BAR,     PART_LEFT,
                                           PART_COUNTS, PART_WAITING, PART_DONE};
    size_t done = progress->total - MIN(progress->total, unfinished(progress));
    set_bar(&parts->text[PART_BAR], done, progress->total, MIN_BAR);
    if (width_of(parts) > columns)
        strbuf_free(&parts->text[PART_NAME]);
    if (width_of(parts) > columns)
        set_counts(parts, progress->counts, true, colour);
    for (size_t i = 0; i < ARRAY_LEN(expendable) && width_of(parts) > columns; i++)
        strbuf_free(&parts->text[expendable[i]]);
    if (parts->text[PART_BAR].length)
        set_bar(&parts->text[PART_BAR], done, progress->total,
                MIN(MIN(MAX_BAR, MAX(MIN_BAR, columns / 7)), MIN_BAR + columns - width_of(parts)));
}

/* Rounds an estimate to about two digits. */
static double roughly(double seconds)
{
    double step = seconds < 20 ? 1 : seconds < 55 ? 5 : seconds < 3600 ? 60 : 600;
    return MAX(step, round(seconds / step) * step);
}

void progress_format(struct strbuf *out, const struct progress *progress, double left_s,
                     size_t columns, bool colour)
{
    struct parts parts = {0};
    size_t done = progress->total - MIN(progress->total, unfinished(progress));
    if (progress->campaign)
        terminal_add(&parts.text[PART_NAME], false, TINT_NONE, "%s:", progress->campaign);
    strbuf_printf(&parts.text[PART_DONE], "%s/%s", show_count((int64_t)done).text,
                  show_count((int64_t)progress->total).text);
    set_counts(&parts, progress->counts, false, colour);
    if (progress->mem_in_use_bytes > 0)
        strbuf_printf(&parts.text[PART_MEMORY], "%s in use",
                      show_bytes(progress->mem_in_use_bytes).text);
    AUTO(str_free)
    char *waiting =
        progress->waiting_for ? str_printf("waiting for %s", progress->waiting_for) : NULL;
    if (waiting)
        terminal_add_cut(&parts.text[PART_WAITING], waiting, columns ? columns * 2 / 3 : SIZE_MAX);
    else if (left_s >= 0)
        strbuf_printf(&parts.text[PART_LEFT], "%s left", show_seconds(roughly(left_s)).text);
    if (columns)
        fit(&parts, progress, columns, colour);

    size_t start = out->length;
    for (int part = 0; part < PART_COUNT; part++) {
        if (parts.text[part].length)
            strbuf_printf(out, "%*s%s", out->length > start ? GAP : 0, "", parts.text[part].data);
        strbuf_free(&parts.text[part]);
    }
}

/* At the pace so far, taking each running task as half done. */
static double estimate_left_s(const struct progress *progress)
{
    if (!progress->ended || progress->elapsed_s < 1 || !unfinished(progress))
        return -1;
    double begun = (double)progress->counts[STATUS_RUNNING] / 2;
    return progress->elapsed_s * ((double)unfinished(progress) - begun) /
           ((double)progress->ended + begun);
}

struct progress_line *progress_open(FILE *stream)
{
    struct progress_line *line = xcalloc(1, sizeof *line);
    line->stream = stream;
    line->terminal = terminal_of(stream);
    line->plain_gap_s = FIRST_PLAIN_S;
    line->due_s = clock_now_s() + (line->terminal.redraws ? REDRAW_S : FIRST_PLAIN_S);
    return line;
}

static void put(struct progress_line *line, const char *text)
{
    fputs(text, line->stream);
    fflush(line->stream);
}

/* After Ctrl-Z and bg, the line that we would erase is the shell's prompt. */
static bool in_background(FILE *stream)
{
    pid_t foreground = tcgetpgrp(fileno(stream));
    return foreground > 0 && foreground != getpgrp();
}

static void draw(struct progress_line *line, const struct progress *progress)
{
    if (in_background(line->stream)) {
        str_set(&line->drawn, NULL);
        return;
    }
    struct terminal now = terminal_of(line->stream); /* the window may have been resized */
    AUTO(strbuf_free) struct strbuf text = {0};
    strbuf_putc(&text, '\r');
    /* Some terminals wrap on writing the last column. */
    progress_format(&text, progress, estimate_left_s(progress), MAX(now.columns, 2) - 1,
                    now.colour);
    strbuf_puts(&text, "\033[K");
    if (!str_equal(line->drawn, text.data))
        put(line, text.data);
    str_set(&line->drawn, strbuf_take(&text));
}

void progress_show(struct progress_line *line, const struct progress *progress)
{
    double now_s = clock_now_s();
    if (now_s < line->due_s || line->held)
        return;
    if (line->terminal.redraws) {
        line->due_s = now_s + REDRAW_S;
        draw(line, progress);
        return;
    }
    line->plain_gap_s = MIN(line->plain_gap_s * 1.5, RAREST_PLAIN_S);
    line->due_s = now_s + line->plain_gap_s;
    AUTO(strbuf_free) struct strbuf text = {0};
    progress_format(&text, progress, estimate_left_s(progress), 0, false);
    strbuf_putc(&text, '\n');
    put(line, text.data);
}

void progress_clear(struct progress_line *line)
{
    if (line->drawn)
        put(line, "\r\033[K");
    str_set(&line->drawn, NULL);
}

void progress_hold(struct progress_line *line, bool within_line)
{
    line->held = within_line && line->terminal.redraws;
}

static void begin_line(struct progress_line *line)
{
    progress_clear(line);
    if (line->held)
        put(line, "\n");
    line->held = false;
}

void progress_notice(struct progress_line *line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *notice = str_vprintf(format, args);
    va_end(args);
    AUTO(strbuf_free) struct strbuf text = {0};
    terminal_add(&text, false, TINT_NONE, "%s", notice);
    strbuf_putc(&text, '\n');
    begin_line(line);
    put(line, text.data);
}

void progress_close(struct progress_line *line)
{
    if (line)
        begin_line(line);
    free(line);
}
