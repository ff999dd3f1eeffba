#include "store/codec.h"

#include <limits.h>

#include "base/json_scan.h"
#include "base/text.h"
#include "model/status.h"

enum { HASH_DIGITS = 16 };

/* Each function takes the position of a value and returns the position after it, or NULL if the
 * text is not JSON. Unlike json_span_next, they pass over the text only once. */
struct codec_reader {
    const char *end; /* at a NUL */
    struct arena *arena;
    bool with_bulky;
};

static char *read_members(const struct codec_reader *reader, char *at, const struct codec *codec,
                          char *value);

static char *skip_space(const struct codec_reader *reader, char *at)
{
    return *at > ' ' ? at : (char *)json_scan_space(at, reader->end);
}

static char *skip_string(const struct codec_reader *reader, char *at)
{
    struct json_fault ignored;
    return (char *)json_scan_string(at, reader->end, &ignored);
}

static char *skip_value(const struct codec_reader *reader, char *at)
{
    struct json_fault ignored;
    return (char *)json_scan_value(at, reader->end, &ignored);
}

static bool read_hash(struct codec_span text, uint64_t *value)
{
    /* A digit's value plus one, or else 0. */
    /* clang-format off */
    static const uint8_t values[UCHAR_MAX + 1] = {['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
                                                  ['A'] = 11, 12, 13, 14, 15, 16,
                                                  ['a'] = 11, 12, 13, 14, 15, 16};
    /* clang-format on */
    const unsigned char *digits = text.items;
    if (text.count < HASH_DIGITS)
        return false;
    uint64_t sum = 0;
    for (int i = 0; i < HASH_DIGITS; i++) {
        if (!values[digits[i]])
            return false;
        sum = sum * 16 + values[digits[i]] - 1;
    }
    *value = sum;
    return true;
}

/* Undoes JSON's escapes, then snug's, in place. Both only shorten the text. */
static char *read_string(const struct codec_reader *reader, char *at, struct codec_span *text)
{
    char *start = at + 1, *end = start + strcspn(start, "\"\\");
    if (*end == '"') { /* it has no escape, like most */
        *end = '\0';
        *text = (struct codec_span){start, (size_t)(end - start)};
        return end + 1;
    }
    if (!(end = skip_string(reader, at)))
        return NULL;
    size_t length = json_span_decode(start, (struct json_span){at, end});
    if (start + length + 1 < end && memchr(start, '\\', length)) {
        AUTO(strbuf_free) struct strbuf bytes = {0};
        text_add_unescaped(&bytes, start, length);
        length = bytes.length;
        memcpy(start, strbuf_text(&bytes), length);
    }
    start[length] = '\0';
    *text = (struct codec_span){start, length};
    return end;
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
    else if (field->type == FIELD_HASH && read_hash(text, &hash))
        *(uint64_t *)to = hash;
    for (unsigned i = 0; field->type == FIELD_ENUM && field->names[i]; i++)
        if (str_equal(field->names[i], text.items))
            *(unsigned *)to = i;
}

static char *read_text(const struct codec_reader *reader, char *at, char **text)
{
    struct codec_span span = {0};
    at = *at == '"' ? read_string(reader, at, &span) : NULL;
    *text = span.items;
    return at;
}

static inline char *skip_colon(const struct codec_reader *reader, char *at)
{
    at = at ? skip_space(reader, at) : NULL;
    return at && *at == ':' ? skip_space(reader, at + 1) : NULL;
}

/* After a member or an item: the position of the next, or of the closing bracket. */
static inline char *skip_comma(const struct codec_reader *reader, char *at, char closing)
{
    at = at ? skip_space(reader, at) : NULL;
    if (at && *at == ',')
        return skip_space(reader, at + 1);
    return at && *at == closing ? at : NULL;
}

static void set_blank(const struct codec *codec, void *value)
{
    if (codec->blank)
        memcpy(value, codec->blank, codec->size);
    else
        memset(value, 0, codec->size);
}

static char *read_item(const struct codec_reader *reader, char *at, const struct codec_field *field,
                       void *item)
{
    if (field->type == FIELD_TEXTS)
        return read_text(reader, at, item);
    if (field->type == FIELD_LIST) {
        set_blank(field->codec, item);
        return read_members(reader, at, field->codec, item);
    }
    struct pair *pair = item;
    at = skip_colon(reader, read_text(reader, at, &pair->name));
    if (at && *at != '"') {
        pair->value = NULL;
        return skip_value(reader, at);
    }
    return at ? read_text(reader, at, &pair->value) : NULL;
}

/* Leaves a zeroed item after the last, as a strvec has. */
static char *read_items(const struct codec_reader *reader, char *at,
                        const struct codec_field *field, void *to)
{
    size_t size = field->type == FIELD_LIST    ? field->codec->size
                  : field->type == FIELD_PAIRS ? sizeof(struct pair)
                                               : sizeof(char *);
    char closing = *at == '[' ? ']' : '}';
    AUTO(ptr_free) char *items = NULL;
    size_t count = 0;
    for (at = skip_space(reader, at + 1); at && *at != closing; count++) {
        items = array_grow(items, count, size);
        at = skip_comma(reader, read_item(reader, at, field, items + count * size), closing);
    }
    if (at && count) {
        struct codec_span span = {arena_alloc(reader->arena, (count + 1) * size), count};
        memcpy(span.items, items, count * size);
        memcpy(to, &span, sizeof span);
    }
    return at ? at + 1 : NULL;
}

static char *read_field(const struct codec_reader *reader, char *at,
                        const struct codec_field *field, void *to)
{
    enum codec_type type = field->type;
    if (type <= FIELD_DOUBLE && (*at == '-' || (*at >= '0' && *at <= '9')))
        return read_number(at, field, to);
    if (*at == '"' && type != FIELD_JSON) {
        struct codec_span text;
        if ((at = read_string(reader, at, &text)))
            store_string(field, to, text);
        return at;
    }
    if (*at == '{' && type == FIELD_OBJECT)
        return read_members(reader, at, field->codec, to);
    if (*at == '{' ? type == FIELD_PAIRS
                   : *at == '[' && (type == FIELD_TEXTS || type == FIELD_LIST))
        return read_items(reader, at, field, to);
    char *end = skip_value(reader, at);
    if (end && type == FIELD_BOOL)
        *(bool *)to = *at == 't';
    if (end && type == FIELD_JSON && *at == '{')
        *(char **)to = arena_ndup(reader->arena, at, (size_t)(end - at));
    return end;
}

/* Reads the key at `at`, and sets *found to its field or NULL. Keys come in the table's order, so
 * the search begins after the last one found. Only an unknown key needs scanning. */
static char *read_key(const struct codec_reader *reader, char *at, const struct codec *codec,
                      size_t *next, const struct codec_field **found)
{
    const char *key = at + 1;
    for (size_t tried = 0, i = *next; tried < codec->count; tried++, i++) {
        if (i == codec->count)
            i = 0;
        const struct codec_field *field = &codec->fields[i];
        size_t length = field->key_length;
        if (field->key[0] == key[0] && length < (size_t)(reader->end - key) && key[length] == '"' &&
            memcmp(field->key, key, length) == 0) {
            *next = i + 1;
            *found = field;
            return at + length + 2;
        }
    }
    *found = NULL;
    return skip_string(reader, at);
}

static char *read_members(const struct codec_reader *reader, char *at, const struct codec *codec,
                          char *value)
{
    if (*at != '{')
        return NULL;
    size_t next = 0;
    for (at = skip_space(reader, at + 1); at && *at == '"';) {
        const struct codec_field *field;
        if (!(at = skip_colon(reader, read_key(reader, at, codec, &next, &field))))
            return NULL;
        bool wanted = field && (reader->with_bulky || !field->bulky);
        if (field && !wanted && field->if_unread)
            *(bool *)(value + field->if_unread) = true;
        at = wanted ? read_field(reader, at, field, value + field->offset) : skip_value(reader, at);
        at = skip_comma(reader, at, '}');
    }
    return at && *at == '}' ? at + 1 : NULL;
}

bool codec_read(char *text, const struct codec *codec, void *value, bool with_bulky,
                struct arena *arena)
{
    set_blank(codec, value);
    return read_members(&(struct codec_reader){text + strlen(text), arena, with_bulky}, text, codec,
                        value) != NULL;
}
