#include "base/json.h"

#include "base/arena.h"
#include "base/text.h"

struct json {
    struct json_span span; /* in the document's copy of the text */
    struct arena *arena;   /* the document's */
    const char *key;       /* of a member */
    const char *text;      /* of a string: its bytes. Of a number: as written */
    size_t count;          /* of those bytes, or of `items` */
    struct json *items;    /* of a list or an object */
    const char *source;    /* once json_source has been asked */
};

struct json_document {
    struct json root;
    struct arena arena;
};

static const char *decode(struct arena *arena, struct json_span string, size_t *length)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    json_span_add_string(&bytes, string);
    *length = bytes.length;
    return arena_ndup(arena, bytes.data, bytes.length);
}

static void build(struct json *value, struct json_span span, struct arena *arena)
{
    value->span = span;
    value->arena = arena;
    if (json_span_kind(span) == JSON_STRING)
        value->text = decode(arena, span, &value->count);
    else if (json_span_kind(span) == JSON_NUMBER)
        value->text = arena_ndup(arena, span.start, json_span_length(span));
    AUTO(ptr_free) struct json *items = NULL;
    for (struct json_item item = {0}; json_span_next(span, &item);) {
        struct json *child = ARRAY_PUSH(items, value->count);
        size_t key_length;
        child->key = item.key.start ? decode(arena, item.key, &key_length) : NULL;
        build(child, item.value, arena);
    }
    size_t bytes = value->count * sizeof *items;
    value->items = items ? memcpy(arena_alloc(arena, bytes), items, bytes) : NULL;
}

bool json_check(const char *text, size_t length, struct json_span *value, struct error *err)
{
    const char *end = text + length, *start = json_scan_space(text, end);
    struct json_fault fault = {0};
    *value = (struct json_span){start, json_scan_value(start, end, &fault)};
    if (value->end)
        fault = (struct json_fault){json_scan_space(value->end, end), "text follows the value"};
    return (value->end && fault.at == end) ||
           error_set(err, "invalid JSON at byte %td: %s", fault.at - text + 1, fault.what);
}

bool json_parse(const char *text, size_t length, struct json **root, struct error *err)
{
    struct json_span span;
    *root = NULL;
    if (!json_check(text, length, &span, err))
        return false;
    if (json_span_kind(span) == JSON_NULL)
        return true;
    struct json_document *document = xcalloc(1, sizeof *document);
    const char *copy = arena_ndup(&document->arena, span.start, json_span_length(span));
    *root = &document->root;
    build(*root, (struct json_span){copy, copy + json_span_length(span)}, &document->arena);
    return true;
}

void json_free(struct json **root)
{
    if (*root)
        arena_free((*root)->arena);
    free(STEAL(*root));
}

enum json_kind json_kind(const struct json *value)
{
    return value ? json_span_kind(value->span) : JSON_NULL;
}

static const struct json *unless_null(const struct json *value)
{
    return json_kind(value) == JSON_NULL ? NULL : value;
}

const struct json *json_get(const struct json *object, const char *key)
{
    for (size_t i = json_kind(object) == JSON_OBJECT ? object->count : 0; i--;)
        if (str_equal(object->items[i].key, key))
            return unless_null(&object->items[i]);
    return NULL;
}

size_t json_count(const struct json *list)
{
    return json_kind(list) == JSON_LIST ? list->count : 0;
}

const struct json *json_at(const struct json *list, size_t index)
{
    return index < json_count(list) ? unless_null(&list->items[index]) : NULL;
}

bool json_next(const struct json *object, struct json_member *member)
{
    if (json_kind(object) != JSON_OBJECT || member->position == object->count)
        return false;
    const struct json *item = &object->items[member->position];
    *member = (struct json_member){item->key, unless_null(item), member->position + 1};
    return true;
}

bool json_is_true(const struct json *value)
{
    return value && *value->span.start == 't';
}

int64_t json_int(const struct json *value, int64_t fallback)
{
    int64_t whole;
    if (json_kind(value) == JSON_NUMBER && str_to_int(value->text, &whole))
        return whole;
    double real = json_double(value, 1e19);
    return real > -9e18 && real < 9e18 ? (int64_t)real : fallback;
}

double json_double(const struct json *value, double fallback)
{
    return json_kind(value) == JSON_NUMBER ? strtod(value->text, NULL) : fallback;
}

const char *json_string(const struct json *value)
{
    return json_kind(value) == JSON_STRING ? value->text : NULL;
}

void json_add_bytes(struct strbuf *out, const struct json *value)
{
    if (json_kind(value) == JSON_STRING)
        text_add_unescaped(out, value->text, value->count);
}

char *json_dup_bytes(const struct json *value)
{
    if (json_kind(value) != JSON_STRING)
        return NULL;
    struct strbuf bytes = {0};
    json_add_bytes(&bytes, value);
    return strbuf_take(&bytes);
}

const char *json_source(const struct json *value)
{
    if (!value)
        return "null";
    if (!value->source) {
        AUTO(strbuf_free) struct strbuf text = {0};
        json_span_add_compact(&text, value->span, SIZE_MAX);
        ((struct json *)value)->source = arena_dup(value->arena, text.data);
    }
    return value->source;
}

struct json *json_try_parse(const char *text)
{
    struct json *root = NULL;
    AUTO(error_clear) struct error ignored = {0};
    return text && json_parse(text, strlen(text), &root, &ignored) ? root : NULL;
}
