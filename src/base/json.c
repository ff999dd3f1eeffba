#include "base/json.h"

#include <json-c/json.h>
#include <limits.h>

#include "base/text.h"

enum { MAX_DEPTH = 200 };

static struct json_object *native(const struct json *value)
{
    return (struct json_object *)value;
}

bool json_parse(const char *text, size_t length, struct json **root, struct error *err)
{
    *root = NULL;
    if (length >= INT_MAX)
        return error_set(err, "the JSON text is larger than 2 GiB");
    struct json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        abort();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    struct json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    size_t used = json_tokener_get_parse_end(tokener);
    /* Only a NUL tells the tokener that a bare number or word has ended. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (failure == json_tokener_success && used == length) {
        *root = (struct json *)value;
        return true;
    }
    json_object_put(value);
    return error_set(err, "invalid JSON at byte %zu: %s", used + 1,
                     failure ? json_tokener_error_desc(failure) : "unexpected character");
}

void json_free(struct json **root)
{
    json_object_put(native(*root));
    *root = NULL;
}

enum json_kind json_kind(const struct json *value)
{
    static const enum json_kind kinds[] = {
        [json_type_null] = JSON_NULL,     [json_type_boolean] = JSON_BOOL,
        [json_type_double] = JSON_NUMBER, [json_type_int] = JSON_NUMBER,
        [json_type_object] = JSON_OBJECT, [json_type_array] = JSON_LIST,
        [json_type_string] = JSON_STRING,
    };
    return kinds[json_object_get_type(native(value))];
}

const struct json *json_get(const struct json *object, const char *key)
{
    struct json_object *member = NULL;
    json_object_object_get_ex(native(object), key, &member);
    return (const struct json *)member;
}

size_t json_count(const struct json *list)
{
    return json_kind(list) == JSON_LIST ? json_object_array_length(native(list)) : 0;
}

const struct json *json_at(const struct json *list, size_t index)
{
    if (index >= json_count(list))
        return NULL;
    return (const struct json *)json_object_array_get_idx(native(list), index);
}

bool json_next(const struct json *object, struct json_member *member)
{
    if (json_kind(object) != JSON_OBJECT)
        return false;
    const struct lh_entry *entry = member->position;
    entry = entry ? entry->next : json_object_get_object(native(object))->head;
    if (entry)
        *member = (struct json_member){entry->k, entry->v, entry};
    return entry != NULL;
}

bool json_is_true(const struct json *value)
{
    return json_kind(value) == JSON_BOOL && json_object_get_boolean(native(value));
}

int64_t json_int(const struct json *value, int64_t fallback)
{
    if (json_object_get_type(native(value)) == json_type_int)
        return json_object_get_int64(native(value));
    double real = json_double(value, 1e19);
    return real > -9e18 && real < 9e18 ? (int64_t)real : fallback;
}

double json_double(const struct json *value, double fallback)
{
    return json_kind(value) == JSON_NUMBER ? json_object_get_double(native(value)) : fallback;
}

const char *json_string(const struct json *value)
{
    return json_kind(value) == JSON_STRING ? json_object_get_string(native(value)) : NULL;
}

void json_add_bytes(struct strbuf *out, const struct json *value)
{
    const char *text = json_string(value);
    if (text)
        text_add_unescaped(out, text, (size_t)json_object_get_string_len(native(value)));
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
    return json_object_to_json_string_ext(native(value),
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}
