#include "store/codec.h"

#include <ctype.h>

#include "base/text.h"
#include "model/status.h"

/* Each function takes the position of a value and returns the position after it, or NULL if the
 * text is not JSON. The text ends with a NUL. */
struct scan {
    struct arena *arena;
    bool with_bulky;
};

static char *read_members(const struct scan *scan, char *at, const struct codec *codec,
                          char *value);

static char *skip_space(char *at)
{
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

static char *skip_string(char *at)
{
    for (at++;; at += 2) {
        at += strcspn(at, "\"\\");
        if (*at == '"')
            return at + 1;
        if (!at[0] || !at[1])
            return NULL;
    }
}

static char *skip_value(char *at)
{
    for (size_t depth = 0; at && *at;) {
        if (!depth && (*at == ',' || *at == '}' || *at == ']'))
            return at;
        depth += *at == '{' || *at == '[';
        depth -= *at == '}' || *at == ']';
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return NULL;
}

static bool read_hex(const char *at, int digits, uint64_t *value)
{
    *value = 0;
    for (int i = 0; i < digits; i++) {
        unsigned char c = (unsigned char)at[i];
        if (!isxdigit(c))
            return false;
        *value = *value << 4 | (uint64_t)((c & 15) + (c > '9' ? 9 : 0));
    }
    return true;
}

static char *put_utf8(char *to, uint64_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> (6 * more));
    while (more--)
        *to++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
    return to;
}

static char *read_escape(char *at, char **to)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    uint64_t code, low;
    const char *letter = at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        *(*to)++ = meanings[letter - letters];
        return at + 2;
    }
    if (at[1] != 'u' || !read_hex(at + 2, 4, &code))
        return NULL;
    at += 6;
    if (code >> 10 == 0x36 && at[0] == '\\' && at[1] == 'u' && read_hex(at + 2, 4, &low)) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        at += 6;
    }
    *to = put_utf8(*to, code);
    return at;
}

/* Undoes JSON's escapes, then snug's. Both only shorten the text. */
static char *read_string(char *at, struct codec_span *text)
{
    char *start = ++at;
    at += strcspn(at, "\"\\");
    char *to = at;
    bool has_backslash = false;
    while (*at != '"') {
        has_backslash |= at[0] == '\\' && at[1] != 'n';
        if (*at == '\\')
            at = read_escape(at, &to);
        else if (*at)
            *to++ = *at++;
        else
            return NULL;
        if (!at)
            return NULL;
    }
    if (has_backslash) {
        AUTO(strbuf_free) struct strbuf bytes = {0};
        text_add_unescaped(&bytes, start, (size_t)(to - start));
        to = mempcpy(start, strbuf_text(&bytes), bytes.length);
    }
    *to = '\0';
    *text = (struct codec_span){start, (size_t)(to - start)};
    return at + 1;
}

static char *read_digits(char *at, uint64_t *value)
{
    uint64_t sum = *value;
    for (; *at >= '0' && *at <= '9'; at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    *value = sum;
    return at;
}

static void store_number(const struct codec_field *field, void *to, int64_t whole, double real)
{
    if (field->type == FIELD_INT64)
        *(int64_t *)to = whole;
    else if (field->type == FIELD_INT32 && whole == (int32_t)whole)
        *(int32_t *)to = (int32_t)whole;
    else if (field->type == FIELD_UINT32 && whole == (uint32_t)whole)
        *(uint32_t *)to = (uint32_t)whole;
    else if (field->type == FIELD_FLOAT)
        *(float *)to = (float)real;
    else if (field->type == FIELD_DOUBLE)
        *(double *)to = real;
}

/* strtod is slow, so it gets only what snug seldom writes: exponents and very long numbers. */
static char *read_number(char *start, const struct codec_field *field, void *to)
{
    static const double tens[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    bool negative = *start == '-';
    uint64_t digits = 0;
    char *point = read_digits(start + negative, &digits);
    uint64_t whole = digits;
    char *at = *point == '.' ? read_digits(point + 1, &digits) : point;
    size_t decimals = at == point ? 0 : (size_t)(at - point - 1);
    if (at - start - negative <= 19 && decimals < ARRAY_LEN(tens) && digits <= INT64_MAX &&
        (*at | 0x20) != 'e') {
        int sign = negative ? -1 : 1;
        store_number(field, to, sign * (int64_t)whole, sign * (double)digits / tens[decimals]);
        return at;
    }
    double real = strtod(start, &at);
    if (real > -9e18 && real < 9e18)
        store_number(field, to, (int64_t)real, real);
    return at;
}

static void store_string(const struct codec_field *field, void *to, struct codec_span text)
{
    uint64_t hash;
    if (field->type == FIELD_TEXT)
        *(char **)to = text.items;
    else if (field->type == FIELD_BYTES)
        memcpy(to, &text, sizeof text);
    else if (field->type == FIELD_STATUS)
        *(enum status *)to = status_from_name(text.items);
    else if (field->type == FIELD_HASH && read_hex(text.items, 16, &hash))
        *(uint64_t *)to = hash;
    for (unsigned i = 0; field->type == FIELD_ENUM && field->names[i]; i++)
        if (str_equal(field->names[i], text.items))
            *(unsigned *)to = i;
}

static char *read_text(char *at, char **text)
{
    struct codec_span span = {0};
    at = *at == '"' ? read_string(at, &span) : NULL;
    *text = span.items;
    return at;
}

static char *skip_colon(char *at)
{
    at = at ? skip_space(at) : NULL;
    return at && *at == ':' ? skip_space(at + 1) : NULL;
}

/* After a member or an item: the position of the next, or of the closing bracket. */
static char *skip_comma(char *at, char closing)
{
    at = at ? skip_space(at) : NULL;
    if (at && *at == ',')
        return skip_space(at + 1);
    return at && *at == closing ? at : NULL;
}

static void set_blank(const struct codec *codec, void *value)
{
    if (codec->blank)
        memcpy(value, codec->blank, codec->size);
    else
        memset(value, 0, codec->size);
}

static char *read_item(const struct scan *scan, char *at, const struct codec_field *field,
                       void *item)
{
    if (field->type == FIELD_TEXTS)
        return read_text(at, item);
    if (field->type == FIELD_LIST) {
        set_blank(field->codec, item);
        return read_members(scan, at, field->codec, item);
    }
    struct pair *pair = item;
    at = skip_colon(read_text(at, &pair->name));
    if (at && *at != '"') {
        pair->value = NULL;
        return skip_value(at);
    }
    return at ? read_text(at, &pair->value) : NULL;
}

/* Leaves a zeroed item after the last, as a strvec has. */
static char *read_items(const struct scan *scan, char *at, const struct codec_field *field,
                        void *to)
{
    size_t size = field->type == FIELD_LIST    ? field->codec->size
                  : field->type == FIELD_PAIRS ? sizeof(struct pair)
                                               : sizeof(char *);
    char closing = *at == '[' ? ']' : '}';
    AUTO(ptr_free) char *items = NULL;
    size_t count = 0;
    for (at = skip_space(at + 1); at && *at != closing; count++) {
        items = array_grow(items, count, size);
        at = skip_comma(read_item(scan, at, field, items + count * size), closing);
    }
    if (at && count) {
        struct codec_span span = {arena_alloc(scan->arena, (count + 1) * size), count};
        memcpy(span.items, items, count * size);
        memcpy(to, &span, sizeof span);
    }
    return at ? at + 1 : NULL;
}

static char *read_field(const struct scan *scan, char *at, const struct codec_field *field,
                        void *to)
{
    enum codec_type type = field->type;
    if (type <= FIELD_DOUBLE && (*at == '-' || (*at >= '0' && *at <= '9')))
        return read_number(at, field, to);
    if (*at == '"' && type != FIELD_JSON) {
        struct codec_span text;
        if ((at = read_string(at, &text)))
            store_string(field, to, text);
        return at;
    }
    if (*at == '{' && type == FIELD_OBJECT)
        return read_members(scan, at, field->codec, to);
    if (*at == '{' ? type == FIELD_PAIRS
                   : *at == '[' && (type == FIELD_TEXTS || type == FIELD_LIST))
        return read_items(scan, at, field, to);
    char *end = skip_value(at);
    if (end && type == FIELD_BOOL)
        *(bool *)to = *at == 't';
    if (end && type == FIELD_JSON && *at == '{')
        *(char **)to = arena_ndup(scan->arena, at, (size_t)(end - at));
    return end;
}

/* Keys come in the table's order, so the search begins after the last one found. */
static const struct codec_field *find_field(const struct codec *codec, size_t *next,
                                            const char *key, size_t length)
{
    for (size_t tried = 0, i = *next; tried < codec->count; tried++, i++) {
        if (i == codec->count)
            i = 0;
        const struct codec_field *field = &codec->fields[i];
        if (field->key_length == length && field->key[0] == key[0] &&
            memcmp(field->key, key, length) == 0) {
            *next = i + 1;
            return field;
        }
    }
    return NULL;
}

static char *read_members(const struct scan *scan, char *at, const struct codec *codec, char *value)
{
    if (*at != '{')
        return NULL;
    size_t next = 0;
    for (at = skip_space(at + 1); at && *at == '"';) {
        char *key = at + 1, *end = skip_string(at);
        if (!(at = skip_colon(end)))
            return NULL;
        const struct codec_field *field = find_field(codec, &next, key, (size_t)(end - 1 - key));
        bool wanted = field && (scan->with_bulky || !field->bulky);
        at = wanted ? read_field(scan, at, field, value + field->offset) : skip_value(at);
        at = skip_comma(at, '}');
    }
    return at && *at == '}' ? at + 1 : NULL;
}

bool codec_read(char *text, const struct codec *codec, void *value, bool with_bulky,
                struct arena *arena)
{
    set_blank(codec, value);
    return read_members(&(struct scan){arena, with_bulky}, text, codec, value) != NULL;
}
