#include "input/scan.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "input/sequence.h"
#include "input/unpack.h"

/* A longer line is taken in pieces. Each repeats the end of the last, where a match may start. */
enum {
    MAX_MATCH_BYTES = 1 << 20,
    LOOKBEHIND_BYTES = 4096,
    OVERLAP_BYTES = MAX_MATCH_BYTES + LOOKBEHIND_BYTES,
    BUFFER_BYTES = 4 * MAX_MATCH_BYTES,
    READ_BYTES = 1 << 17,
};

struct scan_pattern {
    pcre2_code *code;
};

struct file_scan {
    struct scan_item *items;
    size_t count;
    size_t *offsets; /* for each pattern, where in the line its search goes on */
    pcre2_match_data *match;
    struct sequence_counts sequence;
    bool wants_sequence;
    int64_t bytes, lines;
    char line_end;
    size_t overlap; /* how much of the line's start was in its previous piece */
};

struct scan_pattern *scan_pattern_new(const char *regex, struct error *err)
{
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)regex, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(problem, message, sizeof message);
        error_write_what(err, "count(\"%s\") is not a regular expression: %s, at character %zu",
                         regex, (const char *)message, offset);
        return NULL;
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    struct scan_pattern *pattern = xmalloc(sizeof *pattern);
    pattern->code = code;
    return pattern;
}

void scan_pattern_free(struct scan_pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

static int search(const struct file_scan *s, const struct scan_item *item, const char *line,
                  size_t length, size_t offset, uint32_t flags)
{
    const pcre2_code *code = item->pattern->code;
    int result = pcre2_match(code, (PCRE2_SPTR)line, length, offset, flags, s->match, NULL);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(code, (PCRE2_SPTR)line, length, offset, flags | PCRE2_NO_JIT, s->match,
                             NULL);
    return result;
}

/* Counts from `offset`, and returns where the search goes on. An empty match counts only at the
 * start of a line, so that ^$ counts empty lines. */
static size_t count_matches(const struct file_scan *s, struct scan_item *item, const char *line,
                            size_t length, size_t offset, bool ends_line)
{
    const PCRE2_SIZE *span = pcre2_get_ovector_pointer(s->match);
    uint32_t flags =
        (s->overlap ? PCRE2_NOTBOL | PCRE2_NOTEMPTY : 0) | (ends_line ? 0 : PCRE2_PARTIAL_HARD);
    int result = 0;
    while (offset <= length && (result = search(s, item, line, length, offset, flags)) >= 0) {
        item->value++;
        offset = MAX(span[1], offset + 1);
        flags |= PCRE2_NOTEMPTY;
    }
    if (result == PCRE2_ERROR_PARTIAL && length - span[0] <= MAX_MATCH_BYTES)
        return span[0];
    if (result == PCRE2_ERROR_PARTIAL)
        item->problem = str_dup("a match of the pattern would be longer than the limit of 1 MiB");
    else if (result < PCRE2_ERROR_NOMATCH)
        item->problem = str_dup("the pattern needs too much backtracking");
    return length;
}

static void take_line(struct file_scan *s, const char *line, size_t length, bool ends_line)
{
    length -= ends_line && length && line[length - 1] == '\r';
    s->lines += ends_line;
    if (s->wants_sequence)
        sequence_add(&s->sequence, line + s->overlap, length - MIN(length, s->overlap), ends_line);
    for (size_t i = 0; s->match && i < s->count; i++) {
        if (!s->items[i].pattern || s->items[i].problem)
            continue;
        size_t next = count_matches(s, &s->items[i], line, length, s->offsets[i], ends_line);
        s->offsets[i] = ends_line ? 0 : next - (length - OVERLAP_BYTES);
    }
    s->overlap = ends_line ? 0 : OVERLAP_BYTES;
}

/* Takes the whole lines, of which none ends before `fresh`. Returns the length that is left. */
static size_t take_lines(struct file_scan *s, char *buffer, size_t fresh, size_t length)
{
    char *line = buffer, *end = buffer + length, *stop = buffer + fresh;
    if (!s->line_end) {
        s->line_end =
            !memchr(buffer, '\n', length) && memchr(buffer, '\r', length - 1) ? '\r' : '\n';
        stop = line += length >= 3 && memcmp(buffer, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    }
    for (; (stop = memchr(stop, s->line_end, (size_t)(end - stop))); line = ++stop)
        take_line(s, line, (size_t)(stop - line), true);
    if (end - line > BUFFER_BYTES - READ_BYTES) {
        /* The last byte waits: it may be the first half of CRLF. */
        take_line(s, line, (size_t)(end - line) - 1, false);
        line = end - 1 - OVERLAP_BYTES;
    }
    memmove(buffer, line, (size_t)(end - line));
    return (size_t)(end - line);
}

/* One of the two is open. */
struct scan_source {
    struct unpacker *file;
    struct piece_reader *piece;
};

static ssize_t read_source(struct scan_source source, char *buffer, struct error *err)
{
    return source.file ? unpacker_read(source.file, buffer, READ_BYTES, err)
                       : piece_reader_read(source.piece, buffer, READ_BYTES, err);
}

static bool read_all(struct file_scan *s, struct scan_source source, struct error *err)
{
    AUTO(ptr_free) char *buffer = xmalloc(BUFFER_BYTES);
    size_t held = 0;
    ssize_t got = 0;
    for (; (got = read_source(source, buffer + held, err)) > 0; s->bytes += got)
        held = take_lines(s, buffer, held, held + (size_t)got);
    if (held && !got)
        take_line(s, buffer, held, true);
    return !got;
}

static bool is_of_sequence(enum measure_kind kind)
{
    return kind == MEASURE_RECORDS || kind == MEASURE_RESIDUES;
}

/* `why` is set if the source could not be opened. */
static void scan(struct scan_source source, struct scan_item *items, size_t count,
                 struct error *why)
{
    AUTO(ptr_free) size_t *offsets = xcalloc(count, sizeof *offsets);
    struct file_scan s = {.items = items, .count = count, .offsets = offsets};
    for (size_t i = 0; i < count; i++) {
        s.wants_sequence |= is_of_sequence(items[i].kind);
        if (items[i].pattern && !s.match && !(s.match = pcre2_match_data_create(1, NULL)))
            abort();
    }
    bool is_read = !why->what && read_all(&s, source, why);
    pcre2_match_data_free(s.match);

    const int64_t totals[] = {[MEASURE_SIZE] = s.bytes,
                              [MEASURE_LINES] = s.lines,
                              [MEASURE_RECORDS] = s.sequence.records,
                              [MEASURE_RESIDUES] = s.sequence.residues};
    for (struct scan_item *item = items; item < items + count; item++) {
        if (item->kind != MEASURE_COUNT)
            item->value = totals[item->kind];
        if (!is_read)
            str_set(&item->problem, str_dup(why->what));
        else if (is_of_sequence(item->kind))
            item->problem = str_dup(sequence_problem(&s.sequence));
    }
}

void scan_file(const char *path, struct scan_item *items, size_t count)
{
    AUTO(error_clear) struct error why = {0};
    AUTO(unpacker_close) struct unpacker *file = unpacker_open(path, &why);
    scan((struct scan_source){.file = file}, items, count, &why);
}

void scan_piece(struct piece_reader *reader, const char *input, const struct piece *piece,
                struct scan_item *items, size_t count)
{
    AUTO(error_clear) struct error why = {0};
    piece_reader_begin(reader, input, piece, &why);
    scan((struct scan_source){.piece = reader}, items, count, &why);
}
