/* spec_json: a spec as one JSON object, under the options' YAML keys, without the defaults.
 * Sizes are bytes and times seconds. A formula is {"text", "where"}, and a NAME=VALUE option a
 * list of {"name", "text", "where"}.
 *
 * Unlike store/codec, it has no table of its own but follows the option table, the spec owns its
 * strings, and a value of the wrong type is an error: a job must not run with a setting lost. */
#pragma once

#include "base/json.h"
#include "model/spec.h"

enum spec_detail {
    SPEC_WHOLE,  /* reads back exactly; keep it where only the user can read it */
    SPEC_PUBLIC, /* without the values of --env, which read back as "", and with only the count of a
                    long list of inputs or words */
};

/* `key` is as in base/emit.h. */
void spec_json_write(struct strbuf *out, const char *key, const struct spec *spec,
                     enum spec_detail detail);
/* Fills a zeroed spec, which the caller frees in either case. Unknown keys are ignored. */
bool spec_json_read(const struct json *object, struct spec *spec, struct error *err);
