#include "base/csv.h"

#include "base/show.h"

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool ends_cell(const struct csv *csv, size_t at)
{
    return at == csv->length || csv->text[at] == csv->delimiter || is_line_end(csv->text[at]);
}

static size_t skip_spaces(const struct csv *csv, size_t at)
{
    while (at < csv->length && csv->text[at] == ' ' && csv->delimiter != ' ')
        at++;
    return at;
}

static void pass_line_end(struct csv *csv)
{
    if (csv->text[csv->at++] == '\r' && csv->at < csv->length && csv->text[csv->at] == '\n')
        csv->at++;
    csv->lines_read++;
}

/* The position of the quote before `end` that closes the one at `open`, or else the length. */
static size_t find_closing_quote(const struct csv *csv, size_t open, size_t end)
{
    for (size_t at = open + 1; at < end; at += 2) {
        const char *quote = memchr(csv->text + at, '"', end - at);
        if (!quote)
            break;
        at = (size_t)(quote - csv->text);
        if (at + 1 == csv->length || quote[1] != '"')
            return at;
    }
    return csv->length;
}

static void read_quoted(struct csv *csv, size_t open, size_t close)
{
    for (csv->at = open + 1; csv->at < close;) {
        char c = csv->text[csv->at];
        strbuf_putc(&csv->store, is_line_end(c) ? '\n' : c);
        if (is_line_end(c))
            pass_line_end(csv);
        else
            csv->at += c == '"' ? 2 : 1;
    }
    csv->at = skip_spaces(csv, close + 1);
}

static bool cell_too_long(const struct csv *csv, struct error *err)
{
    return error_set(err, "a cell on line %u is longer than the limit of %s", csv->line,
                     show_bytes(CSV_MAX_CELL_BYTES).text);
}

static bool read_plain(struct csv *csv, struct error *err)
{
    size_t start = csv->at;
    while (!ends_cell(csv, csv->at))
        if (++csv->at - start > CSV_MAX_CELL_BYTES)
            return cell_too_long(csv, err);
    strbuf_add(&csv->store, csv->text + start, csv->at - start);
    return true;
}

/* Comments, and titles above the first line with a tab, do not count. */
static bool is_grid_of_tabs(const struct csv *csv)
{
    size_t wanted = 0, tabs = 0, line = 0;
    for (size_t at = 0; at <= csv->length; at++) {
        if (at < csv->length && !is_line_end(csv->text[at])) {
            tabs += csv->text[at] == '\t';
            continue;
        }
        if (at > line && csv->text[line] != '#') {
            if (wanted ? tabs != wanted : !tabs && csv->text[line] == '"')
                return false;
            wanted = tabs;
        }
        tabs = 0;
        line = at + 1;
    }
    return wanted > 0;
}

static bool is_in_comment(const struct csv *csv)
{
    const char *start = csv->text + csv->start;
    return csv->length - csv->start > 1 && start[0] == '#' && (start[1] == ' ' || start[1] == '#');
}

static bool quotes_stay_in_cells(struct csv *csv)
{
    if (csv->tabs == CSV_UNSURVEYED)
        csv->tabs = csv->delimiter == '\t' && is_grid_of_tabs(csv) ? CSV_GRID : CSV_RAGGED;
    return csv->tabs == CSV_GRID || is_in_comment(csv);
}

static bool read_cell(struct csv *csv, struct error *err)
{
    size_t open = skip_spaces(csv, csv->at);
    if (open == csv->length || csv->text[open] != '"')
        return read_plain(csv, err);
    size_t end = quotes_stay_in_cells(csv) ? open : csv->length;
    while (!ends_cell(csv, end))
        end++;
    size_t close = find_closing_quote(csv, open, end);
    if (close < csv->length && ends_cell(csv, skip_spaces(csv, close + 1))) {
        if (close - open - 1 > CSV_MAX_CELL_BYTES)
            return cell_too_long(csv, err);
        read_quoted(csv, open, close);
        return true;
    }
    /* Text that merely starts with a quotation has both of its quotes in the cell. */
    if (!read_plain(csv, err))
        return false;
    if (close < csv->at || quotes_stay_in_cells(csv))
        return true;
    error_hint(err, "end the cell with a quote, and write a quote inside it as two");
    return error_set(err, "a quoted cell on line %u is not closed", csv->lines_read + 1);
}

/* Where spaces separate, moves past a run of them. Returns whether a cell follows. */
static bool pass_run_of_spaces(struct csv *csv)
{
    while (csv->at < csv->length && csv->text[csv->at] == ' ')
        csv->at++;
    return !ends_cell(csv, csv->at);
}

static bool pass_delimiter(struct csv *csv)
{
    if (csv->delimiter == ' ')
        return pass_run_of_spaces(csv);
    bool more = csv->at < csv->length && csv->text[csv->at] == csv->delimiter;
    csv->at += more;
    return more;
}

/* Where spaces separate, the "# " that begins a comment is part of the first cell. */
static void begin_record(struct csv *csv)
{
    if (csv->delimiter == ' ')
        pass_run_of_spaces(csv);
    csv->start = csv->at;
    if (csv->delimiter == ' ' && is_in_comment(csv) && csv->text[csv->at + 1] == ' ') {
        strbuf_puts(&csv->store, "# ");
        csv->at++;
        pass_run_of_spaces(csv);
    }
}

static bool read_record(struct csv *csv, struct error *err)
{
    size_t start = csv->at, count = 0;
    strbuf_reserve(&csv->store, 1);
    strbuf_resize(&csv->store, 0);
    begin_record(csv);
    for (bool more = true; more; more = pass_delimiter(csv)) {
        if (!read_cell(csv, err))
            return false;
        strbuf_putc(&csv->store, '\0');
        if (++count > CSV_MAX_CELLS)
            return error_set(err, "line %u has more than the limit of %s cells", csv->line,
                             show_count(CSV_MAX_CELLS).text);
        if (csv->at - start > CSV_MAX_RECORD_BYTES)
            return error_set(err, "line %u is longer than the limit of %s", csv->line,
                             show_bytes(CSV_MAX_RECORD_BYTES).text);
    }
    if (memchr(csv->text + start, '\0', csv->at - start))
        return error_set(err, "line %u has a NUL byte, so this is not text", csv->line);

    if (count > csv->count)
        csv->cells = xrealloc(csv->cells, count, sizeof *csv->cells);
    csv->count = count;
    char *cell = csv->store.data;
    for (size_t i = 0; i < count; i++, cell += strlen(cell) + 1)
        csv->cells[i] = cell;
    return true;
}

bool csv_next(struct csv *csv, struct error *err)
{
    if (csv->at == 0 && csv->length >= 3 && memcmp(csv->text, "\xef\xbb\xbf", 3) == 0)
        csv->at = 3;
    while (csv->at < csv->length && is_line_end(csv->text[csv->at]))
        pass_line_end(csv);
    if (csv->failed || csv->at == csv->length)
        return false;
    csv->line = csv->lines_read + 1;
    csv->failed = !read_record(csv, err);
    return !csv->failed;
}

bool csv_is_blank(const struct csv *csv)
{
    for (size_t i = 0; i < csv->count; i++)
        if (csv->cells[i][strspn(csv->cells[i], " \t\n")])
            return false;
    return true;
}

void csv_narrow(struct csv *csv, size_t start, size_t end)
{
    while (csv->at < start)
        if (is_line_end(csv->text[csv->at]))
            pass_line_end(csv);
        else
            csv->at++;
    *csv = (struct csv){.text = csv->text + csv->at,
                        .length = end - MIN(end, csv->at),
                        .delimiter = csv->delimiter,
                        .lines_read = csv->lines_read};
}

void csv_free(struct csv *csv)
{
    free(csv->cells);
    strbuf_free(&csv->store);
    *csv = (struct csv){0};
}
