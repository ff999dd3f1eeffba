#include "store/lines.h"

#include <errno.h>
#include <lzma.h>
#include <unistd.h>

#include "base/emit.h"

#define OPENING "{\"e\":\""
#define SEAL ",\"crc\":\""

enum {
    OPENING_BYTES = sizeof OPENING - 1,
    SEAL_BYTES = sizeof SEAL - 1 + 8 + 2,
    FIRST_READ_BYTES = 1024,
    USUAL_READ_BYTES = 1 << 17,
    LONGEST_LINE_BYTES = 1 << 28,
};

static void make_seal(char seal[SEAL_BYTES], const char *text, size_t length)
{
    uint32_t crc = lzma_crc32((const uint8_t *)text, length, 0); /* faster than zlib's on a line */
    char *digits = mempcpy(seal, SEAL, sizeof SEAL - 1);
    for (int i = 7; i >= 0; i--, crc >>= 4)
        digits[i] = "0123456789abcdef"[crc & 15];
    digits[8] = '"';
    digits[9] = '}';
}

static void add_seal(struct strbuf *out, size_t from)
{
    char seal[SEAL_BYTES];
    make_seal(seal, out->data + from, out->length - from);
    strbuf_add(out, seal, sizeof seal);
    strbuf_putc(out, '\n');
}

void line_add_again(struct strbuf *out, const struct line *line)
{
    size_t from = out->length;
    strbuf_add(out, line->text, strlen(line->text) - 1);
    add_seal(out, from);
}

void line_add(struct strbuf *out, const char *kind, const struct codec *codec, const void *value)
{
    size_t from = out->length;
    strbuf_puts(out, OPENING);
    strbuf_puts(out, kind);
    strbuf_putc(out, '"');
    codec_write(out, codec, value);
    add_seal(out, from);
}

bool line_is(const struct line *line, const char *kind)
{
    const char *at = line->text + OPENING_BYTES;
    while (*kind && *at == *kind)
        at++, kind++;
    return !*kind && *at == '"';
}

/* If the checksum holds, cuts it off. */
static bool unseal(char *text, size_t length)
{
    char seal[SEAL_BYTES];
    if (length < OPENING_BYTES + SEAL_BYTES || memcmp(text, OPENING, OPENING_BYTES) != 0)
        return false;
    length -= SEAL_BYTES;
    make_seal(seal, text, length);
    if (memcmp(seal, text + length, SEAL_BYTES) != 0)
        return false;
    memcpy(text + length, "}", 2);
    return true;
}

static struct line line_at(const struct lines *lines, char *text, size_t length)
{
    const char *next = lines->buffer.data + lines->taken;
    return (struct line){.text = text, .length = length, .offset = lines->offset - (next - text)};
}

/* A lost newline or a run of NULs joins records that are themselves whole. */
static bool salvage(struct lines *lines, struct line *line)
{
    while (lines->salvage < lines->salvage_end) {
        char *from = lines->buffer.data + lines->salvage;
        char *end = lines->buffer.data + lines->salvage_end;
        char *seal = memmem(from, (size_t)(end - from), SEAL, sizeof SEAL - 1);
        if (!seal || end - seal < SEAL_BYTES)
            break;
        char *start = NULL;
        for (char *at = from; (at = memmem(at, (size_t)(seal - at), OPENING, OPENING_BYTES));)
            start = at++;
        lines->salvage = (size_t)(seal + 1 - lines->buffer.data);
        if (start && unseal(start, (size_t)(seal + SEAL_BYTES - start))) {
            *line = line_at(lines, start, (size_t)(seal + SEAL_BYTES - start));
            return true;
        }
    }
    lines->salvage = lines->salvage_end = 0;
    return false;
}

/* Reads grow from small, since often only one record is wanted. */
static bool read_more(struct lines *lines)
{
    struct strbuf *buffer = &lines->buffer;
    size_t wanted = MIN(MAX(2 * buffer->length, FIRST_READ_BYTES), USUAL_READ_BYTES);
    size_t kept = buffer->length - lines->taken;
    if (kept > LONGEST_LINE_BYTES) {
        lines->offset += (int64_t)kept;
        kept = 0;
    }
    if (kept && lines->taken)
        memmove(buffer->data, buffer->data + lines->taken, kept);
    buffer->length = kept;
    lines->taken = 0;
    strbuf_reserve(buffer, wanted);
    ssize_t got = TEMP_FAILURE_RETRY(
        pread(lines->fd, buffer->data + kept, wanted, lines->offset + (int64_t)kept));
    lines->error = got < 0 ? errno : 0;
    if (got > 0)
        strbuf_resize(buffer, kept + (size_t)got);
    return got > 0;
}

static char *find_newline(struct lines *lines)
{
    for (size_t searched = 0;;) {
        size_t left = lines->buffer.length - lines->taken;
        if (left > searched) {
            char *from = lines->buffer.data + lines->taken + searched;
            char *newline = memchr(from, '\n', left - searched);
            if (newline)
                return newline;
        }
        searched = left > LONGEST_LINE_BYTES ? 0 : left;
        if (!read_more(lines))
            return NULL;
    }
}

bool lines_next(struct lines *lines, struct line *line)
{
    if (lines->salvage_end && salvage(lines, line))
        return true;
    char *newline = find_newline(lines);
    if (!newline)
        return false;
    char *text = lines->buffer.data + lines->taken;
    size_t length = (size_t)(newline - text);
    *line = line_at(lines, text, length);
    *newline = '\0';
    line->damaged = !unseal(text, length - (length && newline[-1] == '\r'));
    if (line->damaged) {
        lines->salvage = lines->taken;
        lines->salvage_end = lines->taken + length;
    }
    lines->taken += length + 1;
    lines->offset += (int64_t)length + 1;
    lines->number++;
    return true;
}

void lines_seek(struct lines *lines, int fd, int64_t offset)
{
    int64_t ahead = offset - lines->offset;
    if (fd == lines->fd && !lines->salvage_end && ahead >= 0 &&
        ahead < (int64_t)(lines->buffer.length - lines->taken)) {
        lines->taken += (size_t)ahead;
        lines->offset = offset;
        return;
    }
    *lines = (struct lines){.fd = fd, .offset = offset, .buffer = lines->buffer};
    lines->buffer.length = 0;
}

void lines_free(struct lines *lines)
{
    strbuf_free(&lines->buffer);
}
