/* CSV and TSV: finds the delimiter and the header from the first records, then reads the rest. */
#include <math.h>
#include <strings.h>

#include "base/csv.h"
#include "input/sheet.h"

enum { SAMPLE_RECORDS = 100, SAMPLE_BYTES = 4 << 20 };

/* What matters about a record that is not empty. */
struct shape {
    size_t cells, filled, numbers;
    size_t extent; /* up to its last cell that is not empty */
    uint32_t line;
    bool after_gap, is_comment, is_phrase, has_first;
    bool has_id;     /* a cell says "id", as only a header's does */
    bool is_spaced;  /* a space follows each delimiter */
    bool is_prose;   /* and that is a comma, as in "Smith, J" */
    bool has_phrase; /* a cell of several words, a comment's mark aside */
};

struct sample {
    struct shape records[SAMPLE_RECORDS];
    size_t count;
    char delimiter;
    size_t header;     /* a position in records */
    size_t agreeing;   /* how many records have as many cells as the header, if it has several */
    const char *doubt; /* why the first line may or may not be a title */
};

static struct shape shape_of(struct csv *csv)
{
    struct shape shape = {.cells = csv->count, .line = csv->line, .is_spaced = true};
    for (size_t i = 0; i < csv->count; i++) {
        shape.is_spaced &= i == 0 || csv->cells[i][0] == ' ';
        const char *cell = csv->cells[i] = sheet_trim(csv->cells[i]);
        if (!*cell)
            continue;
        shape.filled++;
        shape.has_phrase |= strchr(cell + strspn(cell, "# "), ' ') != NULL;
        shape.has_id |= strcasecmp(cell, "id") == 0;
        shape.numbers += sheet_is_number(cell);
        shape.extent = i + 1;
    }
    const char *first = csv->cells[0];
    shape.is_prose = shape.is_spaced && csv->delimiter == ',';
    shape.has_first = *first;
    shape.is_comment = first[0] == '#' && (first[1] == ' ' || first[1] == '#');
    shape.is_phrase = first[0] == '#' || strpbrk(first, " :");
    return shape;
}

static void take_sample(struct sample *sample, struct csv start)
{
    AUTO(error_clear) struct error ignored = {0}; /* reading the rows meets it again */
    AUTO(csv_free) struct csv csv = start;
    uint32_t next_line = 0;
    sample->delimiter = csv.delimiter;
    while (sample->count < SAMPLE_RECORDS && (sample->count < 3 || csv.at < SAMPLE_BYTES) &&
           csv_next(&csv, &ignored)) {
        struct shape shape = shape_of(&csv);
        if (!shape.filled)
            continue;
        shape.after_gap = sample->count && shape.line > next_line;
        next_line = csv.lines_read + 2;
        sample->records[sample->count++] = shape;
    }
}

/* Whether record `at` is names, with numbers beneath them. */
static bool heads_numbers(const struct sample *sample, size_t at)
{
    const struct shape *r = &sample->records[at];
    return !r->numbers && at + 1 < sample->count && r[1].numbers && r[1].cells >= r->extent;
}

static bool is_lone_cell(const struct shape *r)
{
    return r->is_comment || (r->filled == 1 && (r->has_first || r->cells > 2));
}

enum remark { REMARK_ONLY, REMARK_IS_HEADER, REMARK_MAY_BE_HEADER };

/* numpy and many tools write a header as "# x,y". It is then as wide as the next line. */
static enum remark judge_comment(const struct sample *sample, size_t at)
{
    const struct shape *r = &sample->records[at];
    if (!r->is_comment || at + 1 == sample->count || r->cells == 1 || r->filled < r->cells ||
        r->numbers || r[1].cells != r->cells || r[1].is_comment || r[1].after_gap || r[1].has_id)
        return REMARK_ONLY;
    if (r[1].numbers == r[1].filled)
        return REMARK_IS_HEADER;
    if (r->is_spaced != r[1].is_spaced ||
        (heads_numbers(sample, at + 1) && r[1].extent == r[1].cells))
        return REMARK_ONLY;
    return r[1].numbers || !r->has_phrase ? REMARK_IS_HEADER : REMARK_MAY_BE_HEADER;
}

/* Titles of several cells ("Exported:", a date) are known by the wider header that follows. */
static size_t skip_wide_titles(const struct sample *sample, size_t first)
{
    size_t widest = sample->records[first].extent;
    for (size_t at = first + 1; at + 1 < sample->count; at++) {
        const struct shape *r = &sample->records[at];
        if (r->extent <= widest)
            continue;
        bool is_set_off = r->after_gap && !r->numbers && r[1].cells >= r->extent;
        if (r->filled == r->extent &&
            (is_set_off || (at == first + 1 && heads_numbers(sample, at))))
            return at;
        break;
    }
    return first;
}

/* Whether the lines above `header` are surely not a table of one column with stray delimiters. */
static bool follows_titles(const struct sample *sample, size_t header)
{
    const struct shape *r = sample->records;
    /* Commas stray into names and bars into accessions; tabs stray nowhere. */
    bool may_stray = r[header].is_prose || sample->delimiter == '|';
    for (size_t i = header; i < sample->count; i++)
        may_stray |= r[i].cells == 1;
    bool are_titles = true;
    for (size_t i = 0; i < header; i++)
        are_titles &= r[i].cells > 1 || r[i].is_comment || (r[i].is_phrase && !may_stray);
    return r[header].numbers < r[header].filled &&
           (are_titles || r[header].after_gap || r[header].has_id || sample->delimiter == '\t' ||
            heads_numbers(sample, header));
}

/* Whether record `at` is a name, with at least two records beneath it and all of them numbers. */
static bool heads_only_numbers(const struct sample *sample, size_t at)
{
    for (size_t i = at + 1; i < sample->count; i++)
        if (!sample->records[i].numbers)
            return false;
    return at + 2 < sample->count && !sample->records[at].numbers;
}

static void find_header_of_one_column(struct sample *sample)
{
    const struct shape *r = sample->records;
    while (sample->header + 1 < sample->count && r->is_comment)
        r++, sample->header++;
    if (sample->header + 2 >= sample->count || r->has_id || r[1].numbers)
        return;
    bool is_set_off = r->is_phrase && r[1].after_gap && !r[2].after_gap;
    if (r[1].has_id || (is_set_off && heads_numbers(sample, sample->header + 1)))
        sample->header++;
    else if (is_set_off)
        sample->doubt = "an empty line follows it, and the table has one column";
    else if (r->is_phrase && heads_only_numbers(sample, sample->header + 1))
        sample->doubt = "the line beneath it is text, and all the others are numbers";
}

/* As "Experiment 12, run 3" above a header of two names. */
static bool may_be_title_with_commas(const struct sample *sample, size_t at)
{
    const struct shape *r = &sample->records[at];
    return at + 2 < sample->count && r->is_prose && r->is_phrase && !r->has_id && !r[1].is_prose &&
           r[1].filled == r[1].cells && (r[1].has_id || heads_numbers(sample, at + 1));
}

static void find_header(struct sample *sample)
{
    size_t at = 0;
    while (at < sample->count && is_lone_cell(&sample->records[at]) &&
           judge_comment(sample, at) == REMARK_ONLY)
        at++;
    const struct shape *r = &sample->records[at];
    /* Beneath a title there is a header and a row at least, or it is no title. */
    if (at == sample->count || (at && (at + 1 == sample->count || r[1].cells == 1))) {
        find_header_of_one_column(sample);
        return;
    }
    size_t header = skip_wide_titles(sample, at);
    if (header && !follows_titles(sample, header)) {
        sample->doubt = "it has one cell, and the lines beneath it have several";
        return;
    }
    sample->header = header;
    if (judge_comment(sample, header) == REMARK_MAY_BE_HEADER)
        sample->doubt = "it begins with '#', and is as wide as the line beneath it";
    else if (may_be_title_with_commas(sample, header))
        sample->doubt = "a space follows its commas, and the next line could name the columns";
    for (size_t i = sample->header; i < sample->count; i++)
        sample->agreeing += sample->records[i].cells == sample->records[sample->header].cells;
}

/* Excel's first line, "sep=;". Moves past it and sets the delimiter. */
static bool read_declared_delimiter(struct csv *csv)
{
    const char *text = csv->text + (csv->text[0] == '"');
    if (strncasecmp(text, "sep=", 4) != 0 || !text[4] || strchr("\r\n\"", text[4]))
        return false;
    size_t length = 5 + strspn(text + 5, "\",; \t");
    if (text[length] && !strchr("\r\n", text[length]))
        return false;
    csv->delimiter = text[4];
    csv->at = (size_t)(text + length - csv->text);
    return true;
}

static bool choose_delimiter(struct csv *csv, struct sample *best, struct error *err)
{
    const char declared[] = {read_declared_delimiter(csv) ? csv->delimiter : '\0', '\0'};
    char rival = '\0';
    for (const char *candidate = declared[0] ? declared : ",;\t|"; *candidate; candidate++) {
        struct sample sample = {0};
        csv->delimiter = *candidate;
        take_sample(&sample, *csv);
        find_header(&sample);
        bool ties = sample.agreeing && sample.agreeing == best->agreeing;
        bool casts_doubt = *candidate == ';' && sample.doubt && !best->agreeing;
        if (!best->delimiter || sample.agreeing > best->agreeing || casts_doubt ||
            (ties && *candidate == '\t')) {
            *best = sample;
            rival = '\0';
        } else if (ties && *candidate == ';') {
            rival = ';';
        }
    }
    csv->delimiter = best->delimiter;
    if (rival) {
        error_hint(err, "make the first line 'sep=,' or 'sep=;'");
        return error_set(
            err, "the table is ambiguous: either commas or semicolons could separate its cells");
    }
    if (!best->doubt)
        return true;
    error_note(err, "%s", best->doubt);
    error_hint(err, "remove it if it is a title; if it is the header, remove a '#' before it and "
                    "empty lines after it, and "
                    "quote each cell that holds a comma, or make the first line 'sep=;'");
    return error_set(err, "line %u is ambiguous: it may be a title or the header",
                     best->records[best->header].line);
}

static bool repeats_header(const struct sheet_row *header, const struct csv *csv)
{
    for (size_t i = 0; i < header->count; i++)
        if (i == csv->count || !str_equal(header->cells[i], csv->cells[i]))
            return false;
    return header->count > 1;
}

/* The header becomes the first row. */
static bool read_rows(struct sheet *sheet, struct csv *csv, uint32_t header_line, struct error *err)
{
    size_t width = 0;
    uint32_t next_line = 0;
    while (csv_next(csv, err)) {
        struct shape shape = shape_of(csv);
        if (csv->line < header_line || !shape.filled || (width && repeats_header(sheet->rows, csv)))
            continue;
        bool stands_alone = width > 1 && shape.cells == 1, after_gap = csv->line > next_line;
        next_line = csv->lines_read + 2;
        if (stands_alone && shape.is_comment)
            continue;
        if (stands_alone && shape.is_phrase && after_gap) {
            error_hint(err, "remove it or begin it with '# '; if it is a task, give it every cell");
            return error_set(err, "line %u looks like a note, not a task", csv->line);
        }
        if (!width && shape.numbers == shape.filled) {
            error_hint(err,
                       "add a first line that names the columns, or use --list for plain words");
            return error_set(err, "the table has no header: line %u holds only numbers", csv->line);
        }
        width = width ? width : csv->count;
        if (shape.extent > width) {
            error_hint(
                err,
                "quote a cell that holds a '%c'; if line %u is a title, put an empty line after it",
                csv->delimiter, sheet->rows[0].line);
            return error_set(err, "line %u has %zu cells, but the header on line %u has %zu",
                             csv->line, shape.extent, sheet->rows[0].line, width);
        }
        struct sheet_row *row = sheet_add_row(sheet, shape.extent, csv->line);
        for (size_t i = 0; i < shape.extent; i++)
            row->cells[i] = arena_dup(&sheet->arena, csv->cells[i]);
    }
    return !csv->failed;
}

/* Takes the first row for the names. A column without one is named by its position. */
static bool name_columns(struct sheet *sheet, struct error *err)
{
    size_t width = 0;
    for (size_t i = 0; i < sheet->count; i++)
        width = MAX(width, sheet->rows[i].count);
    struct sheet_row header = sheet->rows[0];
    memmove(sheet->rows, sheet->rows + 1, --sheet->count * sizeof header);
    char *unmarked = header.cells[0] + strspn(header.cells[0], "#");
    if (*unmarked == ' ') /* in #CHROM, the mark is part of the name */
        header.cells[0] = sheet_trim(unmarked);
    for (size_t i = 0; i < width; i++) {
        AUTO(str_free) char *numbered = str_printf("column%zu", i + 1);
        const char *name = i < header.count && header.cells[i][0] ? header.cells[i] : numbered;
        size_t position = sheet_column(sheet, name);
        if (position == i)
            continue;
        error_hint(err, "rename one of them; case does not tell names apart");
        return error_set(err, "columns %zu and %zu on line %u are both named '%s'", position + 1,
                         i + 1, header.line, name);
    }
    return true;
}

static double number_at(const struct sheet_row *row, size_t column)
{
    return column < row->count && sheet_is_number(row->cells[column])
               ? strtod(row->cells[column], NULL)
               : NAN;
}

static bool is_label_of_totals(const char *cell)
{
    static const char *const labels[] = {
        "total", "totals", "total:", "grand total", "sum", "summe"};
    for (size_t i = 0; i < ARRAY_LEN(labels); i++)
        if (strcasecmp(cell, labels[i]) == 0)
            return true;
    return false;
}

static bool ends_with_totals(const struct sheet *sheet)
{
    const struct sheet_row *last = &sheet->rows[sheet->count - 1];
    bool is_labelled = false, adds_up = false;
    for (size_t i = 0; i < last->count; i++)
        is_labelled |= is_label_of_totals(last->cells[i]);
    for (size_t i = 0; is_labelled && i < last->count; i++) {
        double sum = 0, total = number_at(last, i);
        for (const struct sheet_row *row = sheet->rows; row < last; row++)
            sum += isnan(number_at(row, i)) ? 0 : number_at(row, i);
        adds_up |= fabs(sum - total) < 1e-9 * fabs(total);
    }
    return adds_up && sheet->count > 2;
}

/* Nothing but "-", "(mg)" and "[s]", with one of them above a number. */
static bool starts_with_units(const struct sheet *sheet)
{
    bool heads_number = false;
    for (size_t i = 0; sheet->count > 1 && i < sheet->rows[0].count; i++) {
        const char *cell = sheet->rows[0].cells[i];
        if (cell[0] && !str_equal(cell, "-") && !strchr("([", cell[0]))
            return false;
        heads_number |= cell[0] && !isnan(number_at(&sheet->rows[1], i));
    }
    return heads_number;
}

static bool check_rows_are_tasks(const struct sheet *sheet, struct error *err)
{
    bool has_units = starts_with_units(sheet);
    if (!has_units && (!sheet->count || !ends_with_totals(sheet)))
        return true;
    error_hint(err, "remove it; if it is a task, move it among the other rows");
    return error_set(err, "line %u looks like a row of %s, not a task",
                     sheet->rows[has_units ? 0 : sheet->count - 1].line,
                     has_units ? "units" : "totals");
}

bool sheet_read_delimited(struct sheet *sheet, const struct strbuf *text, struct error *err)
{
    AUTO(csv_free) struct csv csv = {.text = strbuf_text(text), .length = text->length};
    struct sample sample = {0};
    if (!choose_delimiter(&csv, &sample, err) ||
        !read_rows(sheet, &csv, sample.records[sample.header].line, err))
        return false;
    if (!sheet->count)
        return true;
    return name_columns(sheet, err) &&
           (csv.delimiter != ';' || sheet_convert_decimal_commas(sheet, err)) &&
           check_rows_are_tasks(sheet, err);
}
