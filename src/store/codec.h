/* codec: flat structs to JSON objects and back, driven by a table of their fields.
 *
 * Replaying journals reads millions of lines, so unlike base/json.h this builds no tree, and
 * decodes strings where they lie. A field that equals its default is left out.
 *
 * It is for the run directory's records, where a bad value is passed over. The settings, which must
 * be refused then, and whose fields are the option table's, have settings/spec_json. */
#pragma once

#include "base/arena.h"
#include "base/str.h"

enum codec_type {
    FIELD_INT64,
    FIELD_INT32,
    FIELD_UINT32,
    FIELD_FLOAT,
    FIELD_DOUBLE,
    FIELD_BOOL,
    FIELD_HASH,   /* uint64_t */
    FIELD_ENUM,   /* by `names`; an unknown one leaves the default */
    FIELD_STATUS, /* enum status */
    FIELD_TEXT,   /* char * */
    FIELD_JSON,   /* char *, holding JSON */
    FIELD_BYTES,  /* struct codec_span of char */
    FIELD_TEXTS,  /* struct strvec */
    FIELD_PAIRS,  /* struct pairs */
    FIELD_OBJECT, /* a struct of `codec` */
    FIELD_LIST,   /* struct codec_span of `codec` */
};

/* How a pointer followed by its count lies in a struct. */
struct codec_span {
    void *items;
    size_t count;
};

struct codec_field {
    const char *key;
    uint16_t key_length, offset, size;
    uint8_t type;     /* enum codec_type */
    uint8_t decimals; /* of a real number */
    bool bulky;       /* read only on request */
    uint16_t
        if_unread; /* of a bulky field: the offset of a bool to set when it is passed over, or 0 */
    const struct codec *codec;
    const char *const *names; /* ends with NULL */
};

struct codec {
    const struct codec_field *fields;
    size_t count, size;
    const void *blank; /* the defaults; NULL means zeros. An object's are its owner's */
};

#define FIELD(owner, name, member, kind, ...)                                                      \
    {                                                                                              \
        .key = (name), .key_length = sizeof(name) - 1, .offset = offsetof(owner, member),          \
        .size = sizeof(__typeof__(((owner *)0)->member)), .type = FIELD_##kind, __VA_ARGS__        \
    }
#define CODEC(owner, table, defaults)                                                              \
    {                                                                                              \
        table, ARRAY_LEN(table), sizeof(owner), defaults                                           \
    }

/* Appends the members, to an object that the caller has opened. */
void codec_write(struct strbuf *out, const struct codec *codec, const void *value);
/* Reads the members of the object at `text`, which it overwrites: strings point into it, and
 * lists into the arena. Unknown keys and values of the wrong type are passed over. */
bool codec_read(char *text, const struct codec *codec, void *value, bool with_bulky,
                struct arena *arena);
