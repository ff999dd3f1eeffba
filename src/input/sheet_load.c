#include "input/sheet_load.h"

#include "base/decode.h"
#include "input/unpack.h"

static bool check_is_text(const struct strbuf *text, struct error *err)
{
    static const struct {
        const char *magic, *what, *hint;
    } formats[] = {
        {"PK\x03\x04", "a workbook or a zip file", "save the sheet as CSV"},
        {"\xd0\xcf\x11\xe0", "an Excel workbook", "save the sheet as CSV"},
    };
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        if (!str_starts(strbuf_text(text), formats[i].magic))
            continue;
        error_hint(err, "%s", formats[i].hint);
        return error_set(err, "the table is %s, not text", formats[i].what);
    }
    const char *packer = unpack_format_name(strbuf_text(text), text->length);
    if (!packer)
        return true;
    error_hint(err, "unpack it, or pipe it in: %s -dc FILE | snug run --table - ...", packer);
    return error_set(err, "the table is compressed, not text");
}

/* Blanks the code fence around a table. A table copied from a Markdown page may still stand between
 * its two lines of ```. */
static void blank_out_fence(struct strbuf *text)
{
    char *open = text->length ? text->data + strspn(text->data, " \t\r\n") : NULL;
    char *close = open && str_starts(open, "```") ? strrchr(open + 3, '`') : NULL;
    if (!close || !str_starts(close - 2, "```") || close[1 + strspn(close + 1, " \t\r\n")])
        return;
    memset(open, ' ', strcspn(open, "\r\n"));
    memset(close - 2, ' ', 3);
}

bool sheet_load(struct sheet *sheet, struct strbuf *text, const char *name,
                const struct layout_options *options, struct error *err)
{
    if (!check_is_text(text, err) || !decode_to_utf8(text, err))
        return false;
    blank_out_fence(text);
    if (!sheet_is_json(strbuf_text(text), name))
        return sheet_read_delimited(sheet, text, options, err);
    if (!options->columns)
        return sheet_read_json(sheet, text, err);
    error_hint(err, "leave out %s", options->flag);
    return error_set(err, "the table is JSON, whose keys name its columns");
}
