#include "base/decode.h"

#include <iconv.h>

#include "base/text.h"

static const struct {
    const char *bytes, *encoding;
    size_t length;
} marks[] = {
    {"\xef\xbb\xbf", NULL, 3},
    {"\xff\xfe", "UTF-16LE", 2},
    {"\xfe\xff", "UTF-16BE", 2},
};

static size_t line_at(const struct strbuf *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text->data[i] == '\n';
    return line;
}

static bool convert(struct strbuf *text, size_t skip, const char *encoding, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        error_hint(err, "save the file as UTF-8");
        return error_errno(err, "this system cannot convert from %s", encoding);
    }
    struct strbuf out = {0};
    size_t left = text->length - skip, room = 3 * left;
    strbuf_reserve(&out, room + 1);
    char *from = text->data + skip, *to = out.data;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    strbuf_resize(&out, (size_t)(to - out.data));
    strbuf_free(text);
    *text = out;
    if (!left)
        return true;
    error_hint(err, "save the file as UTF-8");
    return error_set(err, "line %zu is neither UTF-8 nor %s text", line_at(text, text->length),
                     encoding);
}

bool decode_marked(struct strbuf *text, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
        size_t length = marks[i].length;
        if (text->length < length || memcmp(text->data, marks[i].bytes, length) != 0)
            continue;
        if (marks[i].encoding)
            return convert(text, length, marks[i].encoding, err);
        memmove(text->data, text->data + length, text->length - length);
        strbuf_resize(text, text->length - length);
        break;
    }
    return true;
}

bool decode_to_utf8(struct strbuf *text, struct error *err)
{
    if (!decode_marked(text, err))
        return false;
    if (text->length >= 2 && text->length % 2 == 0 && !text->data[0] != !text->data[1])
        return convert(text, 0, text->data[0] ? "UTF-16LE" : "UTF-16BE", err);

    size_t wide = 0, invalid = 0, first_invalid = 0;
    for (size_t at = 0, step = 0; at < text->length; at += MAX(step, 1)) {
        step = text_utf8_length(text->data + at, text->length - at);
        wide += step > 1;
        if (!step && !invalid++)
            first_invalid = at;
    }
    if (!invalid)
        return true;
    if (!wide)
        return convert(text, 0, "WINDOWS-1252", err);
    error_hint(err, "save the whole file as UTF-8");
    return error_set(err, "line %zu is not UTF-8, though other text in the file is",
                     line_at(text, first_invalid));
}
