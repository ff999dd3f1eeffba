/* JSON Schemas (draft 7) for editors. They check keys and shapes; snug checks the values. */
#include "base/emit.h"
#include "reference.h"
#include "settings/site_file.h"

#define DRAFT "http://json-schema.org/draft-07/schema#"
#define SCALAR "{\"type\":[\"string\",\"number\",\"boolean\"]}"
#define LIST "{\"type\":\"array\",\"items\":" SCALAR "}"
#define MAP_OF(value) "{\"type\":[\"object\",\"null\"],\"additionalProperties\":" value "}"
#define ANY_OF(choices) "{\"anyOf\":[" choices "]}"
#define REFERENCE(name) "{\"$ref\":\"#/definitions/" name "\"}"

static void begin_object(struct strbuf *out, const char *key, const char *required)
{
    emit_object(out, key);
    if (!key)
        emit_string(out, "$schema", DRAFT);
    emit_raw(out, "type", required ? "\"object\"" : "[\"object\",\"null\"]");
    if (required)
        emit_raw(out, "required", required);
    emit_bool(out, "additionalProperties", false);
    emit_object(out, "properties");
}

static void end_object(struct strbuf *out)
{
    emit_object_end(out);
    emit_object_end(out);
}

static const char *alternatives(const struct option_row *option)
{
    if (option->kind == &value_vary)
        return "[" MAP_OF(ANY_OF(SCALAR "," LIST)) "," SCALAR "," LIST "]";
    static const char *const by_shape[] = {
        [SHAPE_SWITCH] = "[{\"type\":\"boolean\"},{\"enum\":[\"yes\",\"no\",\"on\",\"off\"]}]",
        [SHAPE_ONE] = "[" SCALAR "]",
        [SHAPE_LIST] = "[" SCALAR "," LIST "]",
        [SHAPE_NAMED] = "[" MAP_OF(SCALAR) "," SCALAR "," LIST "]",
    };
    return by_shape[option->kind->shape];
}

static void add_option(struct strbuf *out, const char *key, const struct option_row *option)
{
    emit_object(out, key);
    emit_string(out, "description", option->help);
    if (option->kind == &value_choice || option->kind == &value_scheduler) {
        AUTO(strvec_free) struct strvec choices = {0};
        strvec_split(&choices, option->value, '|');
        emit_strings(out, "enum", &choices);
    } else {
        emit_raw(out, "anyOf", alternatives(option));
    }
    emit_object_end(out);
}

static void add_section(struct strbuf *out, const char *name, bool per_device)
{
    begin_object(out, name, NULL);
    for (struct option_walk w = {0}; option_next_key(&w);) {
        if (per_device && !(w.row->traits & OPTION_PER_DEVICE))
            continue;
        add_option(out, w.row->key, w.row);
        if (w.row->alias)
            add_option(out, w.row->alias, w.row);
    }
    if (!per_device) {
        emit_raw(out, "on_gpu", REFERENCE("device"));
        emit_raw(out, "on_cpu", REFERENCE("device"));
    }
    end_object(out);
}

void schema_add_campaigns(struct strbuf *out)
{
    begin_object(out, NULL, "[\"campaigns\"]");
    emit_raw(out, "defaults", REFERENCE("campaign"));
    emit_raw(out, "campaigns",
             "{\"type\":\"object\",\"minProperties\":1,"
             "\"additionalProperties\":" REFERENCE("campaign") "}");
    emit_object_end(out);
    emit_string(out, "title", "snug.yaml");
    emit_string(out, "description", YAML_PRECEDENCE);
    emit_object(out, "definitions");
    add_section(out, "campaign", false);
    add_section(out, "device", true);
    end_object(out);
    strbuf_putc(out, '\n');
}

static void add_tier_key(struct strbuf *out, const char *name, const struct tier_key *key)
{
    static const char *const types[] = {
        [TIER_TEXT] = "[\"string\",\"number\"]",
        [TIER_COUNT] = "\"integer\"",
        [TIER_SIZE] = "[\"string\",\"integer\"]",
        [TIER_TIME] = "[\"string\",\"integer\"]",
        [TIER_PRICE] = "\"number\"",
        [TIER_SWITCH] = "\"boolean\"",
        [TIER_SELECT] = "\"object\"",
        [TIER_LABELS] = "\"object\"",
        [TIER_KEYS] = "[\"array\",\"string\"]",
    };
    emit_object(out, name);
    emit_string(out, "description", key->help);
    emit_raw(out, "type", types[key->type]);
    emit_object_end(out);
}

void schema_add_site(struct strbuf *out)
{
    AUTO(strbuf_free) struct strbuf required = {0};
    emit_list(&required, NULL);
    for (const struct tier_key *key = tier_keys; key->key; key++)
        if (key->required)
            emit_string(&required, NULL, key->key);
    emit_list_end(&required);

    begin_object(out, NULL, "[\"tiers\"]");
    emit_object(out, "tiers");
    emit_string(out, "type", "array");
    emit_int(out, "minItems", 1);
    emit_int(out, "maxItems", SITE_MAX_TIERS);
    begin_object(out, "items", required.data);
    for (const struct tier_key *key = tier_keys; key->key; key++) {
        add_tier_key(out, key->key, key);
        if (str_equal(key->key, "partition"))
            add_tier_key(out, "queue", key);
    }
    end_object(out);
    emit_object_end(out);
    end_object(out);
    strbuf_putc(out, '\n');
}
