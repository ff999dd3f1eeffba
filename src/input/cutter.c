#include "input/cutter.h"

#include <inttypes.h>

#include "base/csv.h"
#include "base/show.h"
#include "input/piece_hash.h"
#include "input/piece_spool.h"
#include "input/record_format.h"
#include "input/sequence.h"
#include "input/unpack.h"

enum { READ_BYTES = RECORD_FORMAT_PREVIEW_BYTES };

/* A place in the file, with the counts of all that comes before it. */
struct position {
    int64_t offset, records, lines, residues;
};

struct cutter {
    const struct cutter_options *options;
    struct cut *cut;
    struct unpacker *file;
    struct record_format format;
    struct strbuf header;
    int64_t header_lines;

    struct strbuf window; /* the content from window_offset on */
    int64_t window_offset;
    bool is_at_end;

    struct position piece, record, now; /* where the current ones begin, and how far it has read */
    bool in_line;
    struct sequence_counts sequence;

    XXH3_state_t *hash;
    int64_t hashed_to;
    struct piece_spool *spool; /* or NULL */
};

static void cutter_free(struct cutter *self)
{
    unpacker_close(&self->file);
    strbuf_free(&self->header);
    strbuf_free(&self->window);
    XXH3_freeState(self->hash);
}

static const char *text_at(const struct cutter *self, int64_t offset)
{
    return self->window.data + (offset - self->window_offset);
}

static void add_content(struct cutter *self, const char *bytes, size_t length)
{
    XXH3_64bits_update(self->hash, bytes, length);
    if (self->spool)
        piece_spool_add(self->spool, bytes, length);
}

static void add_content_up_to(struct cutter *self, int64_t offset)
{
    add_content(self, text_at(self, self->hashed_to), (size_t)(offset - self->hashed_to));
    self->hashed_to = offset;
}

static void begin_piece(struct cutter *self, struct position start)
{
    self->piece = start;
    add_content(self, strbuf_text(&self->header), self->header.length);
}

static void end_piece(struct cutter *self, struct position end)
{
    add_content_up_to(self, end.offset);
    bool has_residues = self->format.kind == RECORDS_SEQUENCES;
    struct piece piece = {.header_bytes = (int64_t)self->header.length,
                          .offset = self->piece.offset,
                          .length = end.offset - self->piece.offset,
                          .records = end.records - self->piece.records,
                          .lines = end.lines - self->piece.lines + self->header_lines,
                          .residues = has_residues ? end.residues - self->piece.residues : -1,
                          .hash = piece_hash_take(self->hash),
                          .cut_by = self->options->size,
                          .number = (uint32_t)self->cut->count + 1,
                          .is_packed = unpacker_is_packed(self->file)};
    *ARRAY_PUSH(self->cut->pieces, self->cut->count) = piece;
    if (self->spool)
        piece_spool_end_piece(self->spool, piece.hash);
}

/* Whether the current record may yet prove too long for the piece, and begin the next. */
static bool record_may_move(const struct cutter *self)
{
    return self->options->size.bytes && self->record.records > self->piece.records;
}

static bool is_too_full(const struct cutter *self)
{
    struct piece_size size = self->options->size;
    if (size.records)
        return self->now.records - self->piece.records > size.records;
    return record_may_move(self) &&
           (int64_t)self->header.length + self->now.offset - self->piece.offset > size.bytes;
}

static bool read_more(struct cutter *self, struct error *err)
{
    struct strbuf *window = &self->window;
    strbuf_reserve(window, READ_BYTES);
    ssize_t got = unpacker_read(self->file, window->data + window->length, READ_BYTES, err);
    strbuf_resize(window, window->length + (size_t)MAX(got, 0));
    self->is_at_end = got < READ_BYTES;
    return got >= 0;
}

static bool slide_window(struct cutter *self, struct error *err)
{
    struct strbuf *window = &self->window;
    add_content_up_to(self, record_may_move(self) ? self->record.offset : self->now.offset);
    size_t dropped = (size_t)(self->hashed_to - self->window_offset);
    if (dropped)
        memmove(window->data, window->data + dropped, window->length - dropped);
    strbuf_resize(window, window->length - dropped);
    self->window_offset = self->hashed_to;
    return read_more(self, err);
}

static int64_t count_lines(const char *text, size_t length, char line_end)
{
    int64_t count = length > 0;
    for (const char *end = text + length;
         (text = memchr(text, line_end, (size_t)(end - text))) && ++text < end;)
        count++;
    return count;
}

/* How much to take next: a row, a line, or part of a long line. 0 if more must be read first. */
static size_t next_length(const struct cutter *self, const char *text, size_t left)
{
    if (self->format.kind == RECORDS_ROWS) {
        size_t length = record_format_row_length(&self->format, text, left, self->is_at_end);
        if (length || left < CSV_MAX_RECORD_BYTES)
            return length;
        return record_format_row_length(&self->format, text, left, true);
    }
    const char *stop = memchr(text, self->format.line_end, left);
    return stop ? (size_t)(stop + 1 - text) : self->is_at_end || left >= READ_BYTES ? left : 0;
}

static bool count_in(struct cutter *self, const char *text, size_t length, bool is_last,
                     struct error *err)
{
    struct position *now = &self->now;
    bool ends_line = is_last || text[length - 1] == self->format.line_end;
    if (self->format.kind == RECORDS_SEQUENCES) {
        size_t mark = now->offset ? 0 : record_format_mark_length(text, length);
        sequence_add(&self->sequence, text + mark, length - mark, ends_line);
        now->records = self->sequence.records;
        now->residues = self->sequence.residues;
        now->lines += ends_line;
    } else if (self->format.kind == RECORDS_ROWS) {
        now->records += strspn(text, " \r\n") < length;
        now->lines += count_lines(text, length, self->format.line_end);
    } else {
        now->records += !self->in_line;
        now->lines += ends_line;
    }
    now->offset += (int64_t)length;
    self->in_line = !ends_line;
    if (self->format.kind == RECORDS_ROWS && self->in_line)
        return error_set(err, "the row on line %" PRId64 " is longer than the limit of %s",
                         self->header_lines + now->lines, show_bytes(CSV_MAX_RECORD_BYTES).text);
    return !sequence_is_broken(&self->sequence) ||
           error_set(err, "on line %" PRId64 ", %s", now->lines + !ends_line,
                     sequence_problem(&self->sequence));
}

static bool take(struct cutter *self, const char *text, size_t length, bool is_last,
                 struct error *err)
{
    struct position before = self->now;
    if (!count_in(self, text, length, is_last, err))
        return false;
    if (self->now.records > before.records)
        self->record = before;
    if (!is_too_full(self))
        return true;
    end_piece(self, self->record);
    begin_piece(self, self->record);
    if (self->cut->count < CUTTER_MAX_PIECES)
        return true;
    error_hint(err, "give --chunk a larger size");
    return error_set(err, "it would make more than the limit of %s pieces",
                     show_count(CUTTER_MAX_PIECES).text);
}

static bool start(struct cutter *self, const char *path, struct error *err)
{
    if (!(self->file = unpacker_open(path, err)) || !read_more(self, err) ||
        !record_format_find(path, &self->window, self->is_at_end, self->options->columns,
                            &self->format, err))
        return false;
    self->spool = unpacker_is_packed(self->file) ? self->options->spool : NULL;
    size_t header_bytes = self->format.header_bytes;
    strbuf_add(&self->header, self->window.data, header_bytes);
    self->header_lines = count_lines(self->window.data, header_bytes, self->format.line_end);
    self->hashed_to = self->now.offset = (int64_t)header_bytes;
    begin_piece(self, self->now);
    return true;
}

static bool finish(struct cutter *self, struct error *err)
{
    if (self->in_line) { /* a long last line ended where a read did */
        sequence_add(&self->sequence, "", 0, true);
        self->now.lines++;
    }
    if (sequence_problem(&self->sequence))
        return error_set(err, "%s", sequence_problem(&self->sequence));
    end_piece(self, self->now);
    return true;
}

bool cutter_cut(const char *path, const struct cutter_options *options, struct cut *cut,
                struct error *err)
{
    AUTO(cutter_free) struct cutter self = {options, cut, .hash = piece_hash_new()};
    if (!start(&self, path, err))
        return false;
    for (;;) {
        const char *text = text_at(&self, self.now.offset);
        size_t left = (size_t)(self.window.data + self.window.length - text);
        if (!left && self.is_at_end)
            return finish(&self, err);
        size_t length = left ? next_length(&self, text, left) : 0;
        if (length ? !take(&self, text, length, self.is_at_end && length == left, err)
                   : !slide_window(&self, err))
            return false;
    }
}
