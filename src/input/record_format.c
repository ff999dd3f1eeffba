#include "input/record_format.h"

#include <strings.h>

#include "input/layout.h"
#include "input/sequence.h"
#include "model/piece.h"

static const struct {
    const char *suffix;
    enum record_kind kind;
} known_suffixes[] = {
    {".csv", RECORDS_ROWS},      {".tsv", RECORDS_ROWS},        {".sam", RECORDS_LINES},
    {".fq", RECORDS_SEQUENCES},  {".fastq", RECORDS_SEQUENCES}, {".fa", RECORDS_SEQUENCES},
    {".fna", RECORDS_SEQUENCES}, {".faa", RECORDS_SEQUENCES},   {".fasta", RECORDS_SEQUENCES},
};

size_t record_format_mark_length(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* Whether the text begins as FASTA or FASTQ.
 * A list of @names begins as FASTQ does, so that takes one whole record. */
static bool looks_like_sequences(const struct strbuf *start, char line_end)
{
    struct sequence_counts counts = {0};
    const char *line = start->data + record_format_mark_length(start->data, start->length);
    for (const char *end = start->data + start->length; line < end;) {
        const char *stop = memchr(line, line_end, (size_t)(end - line)) ?: end;
        sequence_add(&counts, line, (size_t)(stop - line), true);
        if (counts.records && !sequence_problem(&counts))
            return true;
        line = stop + 1;
    }
    return false;
}

static enum record_kind find_kind(const char *path, const struct strbuf *start, char line_end)
{
    AUTO(str_free) char *name = piece_unpacked_name(path);
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < ARRAY_LEN(known_suffixes); i++)
        if (strcasecmp(suffix, known_suffixes[i].suffix) == 0)
            return known_suffixes[i].kind;
    return looks_like_sequences(start, line_end) ? RECORDS_SEQUENCES : RECORDS_LINES;
}

static bool find_header(const struct strbuf *start, bool is_whole, const char *columns,
                        struct record_format *format, struct error *err)
{
    const char *last = is_whole ? NULL : memrchr(start->data, format->line_end, start->length);
    size_t length = last ? (size_t)(last + 1 - start->data) : start->length;
    AUTO(str_free) char *text = str_ndup(start->data, length);
    AUTO(csv_free) struct csv csv = {.text = text, .length = length};
    struct layout layout = {0};
    bool is_found =
        layout_find(&csv, &(struct layout_options){.columns = columns, .flag = "--table-columns"},
                    &layout, err);
    strvec_free(&layout.names);
    format->delimiter = csv.delimiter;
    for (uint32_t line = 0; line < layout.rows_after && format->header_bytes < length; line++)
        format->header_bytes =
            (size_t)(strchrnul(text + format->header_bytes, format->line_end) + 1 - text);
    if (is_found && format->header_bytes > length && !is_whole)
        return error_set(err, "its header is longer than the limit of 1 MiB");
    format->header_bytes = MIN(format->header_bytes, length);
    return is_found;
}

bool record_format_find(const char *path, const struct strbuf *start, bool is_whole,
                        const char *columns, struct record_format *format, struct error *err)
{
    if (strlen(start->data) < start->length) {
        error_hint(err, "--chunk cuts text; convert a binary file first, and save UTF-16 as UTF-8");
        return error_set(err, "it has a NUL byte, so it is not text");
    }
    const char *cr = strchr(start->data, '\r');
    bool has_cr_alone = cr && cr[1] && !strchr(start->data, '\n');
    *format = (struct record_format){.line_end = has_cr_alone ? '\r' : '\n'};
    format->kind = find_kind(path, start, format->line_end);
    return format->kind != RECORDS_ROWS || !start->length ||
           find_header(start, is_whole, columns, format, err);
}

/* The first quote from `at` on that is not doubled, or NULL. */
static const char *find_closing_quote(const char *at, const char *end)
{
    while ((at = memchr(at, '"', (size_t)(end - at))) && at + 1 < end && at[1] == '"')
        at += 2;
    return at;
}

static bool opens_cell(const struct record_format *format, const char *row, const char *quote)
{
    while (quote > row && quote[-1] == ' ' && format->delimiter != ' ')
        quote--;
    return quote == row || quote[-1] == format->delimiter;
}

/* As in base/csv.h, a quote that opens no whole cell is just text. */
size_t record_format_row_length(const struct record_format *format, const char *text, size_t length,
                                bool is_all)
{
    const char *at = text, *end = text + length, *stop = NULL;
    for (;;) {
        if (!stop || stop < at)
            stop = memchr(at, format->line_end, (size_t)(end - at)) ?: end;
        if (stop == end && !is_all)
            return 0;
        const char *quote = memchr(at, '"', (size_t)(stop - at));
        if (!quote)
            return (size_t)(stop - text) + (stop < end);
        at = quote + 1;
        if (!opens_cell(format, text, quote))
            continue;
        const char *closing = find_closing_quote(at, end), *next = closing ? closing + 1 : end;
        while (next < end && *next == ' ' && format->delimiter != ' ')
            next++;
        if (next == end && !is_all)
            return 0;
        if (closing &&
            (next == end || *next == format->delimiter || *next == '\r' || *next == '\n'))
            at = closing + 1;
    }
}
