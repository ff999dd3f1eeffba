#include "command/code_place.h"

#include "base/text.h"

enum { SHOWN_BYTES = 60 };

static bool is_among(const char *characters, char c)
{
    return characters && strchr(characters, c);
}

static bool opens_alternatives(const char *at)
{
    return *at == '{' && strchr(at, '}') && (strchr(at, ',') || strstr(at, ".."));
}

const char *code_place_find_unsafe(const struct code_place *place, const char *value, bool is_path)
{
    const char *from = place->only_after ? strchrnul(value, place->only_after) : value;
    for (const char *at = from; *at && (is_path || !place->takes_code); at++) {
        bool ends = *at == place->end && (!place->is_triple || !at[1] || at[1] == *at);
        if (ends || is_among(place->unsafe, *at) ||
            (at == value && is_among(place->unsafe_first, *at)) ||
            (!at[1] && is_among(place->unsafe_last, *at)) ||
            (place->expands_braces && opens_alternatives(at)))
            return at;
    }
    return NULL;
}

static void add_character(struct strbuf *out, const char *at)
{
    const char *name = *at == ' '                   ? "space"
                       : *at == '\t'                ? "tab"
                       : *at == '\n' || *at == '\r' ? "line break"
                                                    : NULL;
    if (name)
        strbuf_puts(out, name);
    else
        text_add_printable(out, at, 1);
}

char *code_place_explain(const struct code_place *place, const char *name, const char *value,
                         const char *unsafe)
{
    struct strbuf out = {0};
    size_t length = strnlen(value, SHOWN_BYTES);
    while (length && (value[length] & 0xc0) == 0x80)
        length--;
    strbuf_puts(&out, "the ");
    add_character(&out, unsafe);
    strbuf_puts(&out, " in '");
    text_add_printable(&out, value, length);
    strbuf_printf(&out, "%s', the value of {%s}, would change %s %s; ", value[length] ? "..." : "",
                  name, place->name, place->program);
    for (const char *at = place->advice; *at; at++) {
        strbuf_putc(&out, *at);
        if (str_starts(at, "{}"))
            strbuf_puts(&out, name);
    }
    return strbuf_take(&out);
}
