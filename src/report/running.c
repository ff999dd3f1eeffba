#include "report/running.h"

#include "base/map.h"
#include "base/text.h"
#include "store/live.h"

enum column { COLUMN_TASK, COLUMN_ELAPSED, COLUMN_MEMORY, COLUMN_HOST, COLUMN_COUNT };
enum { GAP = 2, MIN_TASK_WIDTH = 9, NARROW = 60, MAX_HOST_WIDTH = 20 };
#define NEAR_LIMIT 0.9

struct running_row {
    char *cells[COLUMN_COUNT]; /* printable */
    double elapsed_s;
    bool is_near_limit;
};

struct running_rows {
    struct running_row *items;
    size_t count;
};

static void running_rows_free(struct running_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        for (int column = 0; column < COLUMN_COUNT; column++)
            free(rows->items[i].cells[column]);
    free(rows->items);
}

static struct shown show_clock(double seconds)
{
    long long whole = (long long)MAX(seconds, 0);
    return whole < 3600
               ? show_printf("%lld:%02lld", whole / 60, whole % 60)
               : show_printf("%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60, whole % 60);
}

static char *against_limit(const char *used, bool has_limit, struct shown limit)
{
    return has_limit ? str_printf("%s / %s", used, limit.text) : str_dup(used);
}

/* `campaign` is NULL where it goes without saying. */
static struct running_row row_of(const struct history *history, const char *campaign,
                                 int64_t mem_bytes)
{
    const struct attempt *attempt = history->last;
    const struct request *limits = attempt->request;
    double elapsed_s = attempt->usage.elapsed_s;
    AUTO(str_free)
    char *name = campaign ? str_printf("%s: %s", campaign, history->id) : str_dup(history->id);
    AUTO(str_free) char *host = str_dup(attempt->origin->host ?: "");
    host[strcspn(host, ".")] = '\0';
    struct shown used = mem_bytes ? show_bytes(mem_bytes) : show_printf("-");
    return (struct running_row){
        {text_printable(name),
         against_limit(show_clock(elapsed_s).text, limits->time_s,
                       show_clock((double)limits->time_s)),
         against_limit(used.text, limits->mem_bytes, show_bytes(limits->mem_bytes)),
         text_printable(host)},
        elapsed_s,
        (limits->mem_bytes && (double)mem_bytes > NEAR_LIMIT * (double)limits->mem_bytes) ||
            (limits->time_s && elapsed_s > NEAR_LIMIT * (double)limits->time_s)};
}

static void add_rows(struct running_rows *rows, const struct ledger *ledger, bool with_name)
{
    AUTO(live_rows_free) struct live_rows live = {0};
    AUTO(map_free) struct map index = {0};
    live_read(ledger, &live);
    for (uint32_t i = 0; i < live.count; i++)
        map_add(&index, live.items[i].id, i);
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->status != STATUS_RUNNING || history->last->is_follower)
            continue;
        uint32_t at = map_get(&index, history->id);
        bool is_measured = at < live.count && live.items[at].n == history->last->n;
        *ARRAY_PUSH(rows->items, rows->count) =
            row_of(history, with_name ? ledger_name(ledger) : NULL,
                   is_measured ? live.items[at].mem_bytes : 0);
    }
}

static int compare_rows(const void *a, const void *b)
{
    const struct running_row *first = a, *second = b;
    if (first->elapsed_s != second->elapsed_s)
        return first->elapsed_s > second->elapsed_s ? -1 : 1;
    return strcmp(first->cells[COLUMN_TASK], second->cells[COLUMN_TASK]);
}

/* "1.5 GiB / 2 GiB" becomes "1.5G/2G". */
static void abbreviate(char *cell)
{
    char *to = cell;
    for (const char *at = cell; *at; at++)
        if (!strchr(" iB", *at))
            *to++ = *at;
    *to = '\0';
}

/* The task's column takes what the others leave. In a narrow window they go, from the right. */
static void fit_widths(size_t *widths, size_t columns)
{
    widths[COLUMN_HOST] = MIN(widths[COLUMN_HOST], MAX_HOST_WIDTH);
    size_t others = GAP;
    for (int column = COLUMN_ELAPSED; column < COLUMN_COUNT; column++)
        others += GAP + widths[column];
    size_t least = MIN(widths[COLUMN_TASK], MIN_TASK_WIDTH);
    for (int column = COLUMN_HOST; column > COLUMN_TASK && others + least >= columns; column--) {
        others -= GAP + widths[column];
        widths[column] = 0;
    }
    widths[COLUMN_TASK] = MIN(widths[COLUMN_TASK], columns > others + 1 ? columns - others - 1 : 1);
}

/* Appends a cell, cut to its width. An id that is too long keeps its end, which tells it from its
 * neighbours. */
static void add_cell(struct strbuf *line, const char *text, size_t width, bool to_right)
{
    const char *cut = terminal_width(text) > width && width > 3 ? "..." : "";
    while (*text && terminal_width(text) + strlen(cut) > width)
        text += MAX(terminal_visible_length(text, strlen(text)), 1);
    int padding = (int)(width - terminal_width(text) - strlen(cut));
    strbuf_printf(line, "%*s%s%s%*s", GAP + (to_right ? padding : 0), "", cut, text,
                  to_right ? 0 : padding, "");
}

static void add_row(struct strbuf *out, char *const *cells, const size_t *widths, bool colour,
                    enum tint tint)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (widths[column])
            add_cell(&line, cells[column], widths[column],
                     column == COLUMN_ELAPSED || column == COLUMN_MEMORY);
    terminal_add_tinted(out, colour, tint, line.data);
    strbuf_putc(out, '\n');
}

void running_add_table(struct strbuf *out, const struct views *views, struct terminal terminal,
                       size_t max_lines)
{
    static char *const headings[] = {"running", "elapsed", "memory", "host"};
    AUTO(running_rows_free) struct running_rows rows = {0};
    for (size_t i = 0; i < views->count; i++)
        add_rows(&rows, views->items[i].ledger, views->count > 1);
    if (!rows.count || max_lines < 3)
        return;
    qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    size_t shown = rows.count < max_lines ? rows.count : max_lines - 2;
    for (size_t i = 0; terminal.columns < NARROW && i < shown; i++) {
        abbreviate(rows.items[i].cells[COLUMN_ELAPSED]);
        abbreviate(rows.items[i].cells[COLUMN_MEMORY]);
    }
    size_t widths[COLUMN_COUNT];
    for (int column = 0; column < COLUMN_COUNT; column++) {
        widths[column] = strlen(headings[column]);
        for (size_t i = 0; i < shown; i++)
            widths[column] = MAX(widths[column], terminal_width(rows.items[i].cells[column]));
    }
    fit_widths(widths, terminal.columns);
    add_row(out, headings, widths, terminal.colour, TINT_DIM);
    for (size_t i = 0; i < shown; i++)
        add_row(out, rows.items[i].cells, widths, terminal.colour,
                rows.items[i].is_near_limit ? TINT_WARN : TINT_NONE);
    if (shown < rows.count)
        strbuf_printf(out, "  and %s more\n", show_count((int64_t)(rows.count - shown)).text);
}
