#include "store/codec.h"

#include <math.h>

#include "base/emit.h"
#include "model/status.h"

static void write_members(struct strbuf *out, const struct codec *codec, const char *value,
                          const char *blank);

static bool is_default(const struct codec_field *field, const char *at, const char *blank)
{
    if (field->type == FIELD_FLOAT && !isfinite(*(const float *)at))
        return true;
    if (field->type == FIELD_DOUBLE && !isfinite(*(const double *)at))
        return true;
    if (field->type == FIELD_BYTES || field->type == FIELD_LIST || field->type == FIELD_TEXTS ||
        field->type == FIELD_PAIRS) {
        struct codec_span span;
        memcpy(&span, at, sizeof span);
        return span.count == 0;
    }
    if (blank)
        return memcmp(at, blank, field->size) == 0;
    return at[0] == 0 && memcmp(at, at + 1, field->size - 1U) == 0;
}

static void write_hash(struct strbuf *out, const char *key, uint64_t hash)
{
    char digits[16];
    for (int i = 15; i >= 0; i--, hash >>= 4)
        digits[i] = "0123456789abcdef"[hash & 15];
    emit_utf8(out, key, digits, sizeof digits);
}

/* Writes JSON text with its line breaks as spaces. In JSON they can only be white space, and they
 * must not end the record. */
static void write_json(struct strbuf *out, const char *key, const char *json)
{
    size_t from = out->length;
    emit_raw(out, key, json);
    for (char *at = out->data + from; (at = strchr(at, '\n'));)
        *at = ' ';
}

static void write_object(struct strbuf *out, const char *key, const struct codec *codec,
                         const char *value, const char *blank)
{
    emit_object(out, key);
    write_members(out, codec, value, blank);
    emit_object_end(out);
}

static void write_span(struct strbuf *out, const struct codec_field *field, const char *at)
{
    struct codec_span span;
    memcpy(&span, at, sizeof span);
    if (field->type == FIELD_BYTES) {
        emit_bytes(out, field->key, span.items, span.count);
        return;
    }
    const struct codec *codec = field->codec;
    emit_list(out, field->key);
    for (size_t i = 0; i < span.count; i++)
        write_object(out, NULL, codec, (const char *)span.items + i * codec->size, codec->blank);
    emit_list_end(out);
}

static void write_field(struct strbuf *out, const struct codec_field *field, const void *at,
                        const char *blank)
{
    const char *key = field->key;
    switch ((enum codec_type)field->type) {
    case FIELD_INT64:
        return emit_int(out, key, *(const int64_t *)at);
    case FIELD_INT32:
        return emit_int(out, key, *(const int32_t *)at);
    case FIELD_UINT32:
        return emit_int(out, key, *(const uint32_t *)at);
    case FIELD_FLOAT:
        return emit_double(out, key, *(const float *)at, field->decimals);
    case FIELD_DOUBLE:
        return emit_double(out, key, *(const double *)at, field->decimals);
    case FIELD_BOOL:
        return emit_bool(out, key, *(const bool *)at);
    case FIELD_HASH:
        return write_hash(out, key, *(const uint64_t *)at);
    case FIELD_ENUM:
        return emit_string(out, key, field->names[*(const unsigned *)at]);
    case FIELD_STATUS:
        return emit_string(out, key, status_name(*(const enum status *)at));
    case FIELD_TEXT:
        return emit_string(out, key, *(char *const *)at);
    case FIELD_JSON:
        return write_json(out, key, *(char *const *)at);
    case FIELD_TEXTS:
        return emit_strings(out, key, at);
    case FIELD_PAIRS:
        return emit_pairs(out, key, at);
    case FIELD_OBJECT:
        return write_object(out, key, field->codec, at, blank);
    case FIELD_BYTES:
    case FIELD_LIST:
        return write_span(out, field, at);
    }
}

static void write_members(struct strbuf *out, const struct codec *codec, const char *value,
                          const char *blank)
{
    for (const struct codec_field *field = codec->fields; field < codec->fields + codec->count;
         field++) {
        const char *field_blank = blank ? blank + field->offset : NULL;
        if (!is_default(field, value + field->offset, field_blank))
            write_field(out, field, value + field->offset, field_blank);
    }
}

void codec_write(struct strbuf *out, const struct codec *codec, const void *value)
{
    write_members(out, codec, value, codec->blank);
}
