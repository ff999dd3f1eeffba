#include "settings/campaign_file.h"

#include "settings/name.h"
#include "settings/option.h"

#define SHAPE_HINT "the file has 'campaigns:', a name under it, and under that name its settings"

static bool add_text(struct layer *layer, const struct option_row *option, const struct node *node,
                     struct error *err)
{
    AUTO(str_free) char *where = node_place(node);
    return node_expect(node, NODE_TEXT, option->key, err) &&
           layer_add_text(layer, option, node->text, where, err);
}

static bool add_list(struct layer *layer, const struct option_row *option, const struct node *list,
                     struct error *err)
{
    if (option->kind->shape == SHAPE_NAMED && list->count > DOCUMENT_MAX_KEYS)
        return node_refuse(list, err, "'%s' has over %d names", option->key, DOCUMENT_MAX_KEYS);
    AUTO(str_free) char *where = node_place(list);
    layer_add(layer, option, NULL, NULL, where);
    for (size_t i = 0; i < list->count; i++)
        if (!add_text(layer, option, list->members[i].value, err))
            return false;
    return true;
}

static bool join_values(struct strbuf *out, const struct node *list, const char *name,
                        struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct node *item = list->members[i].value;
        if (!node_expect(item, NODE_TEXT, name, err))
            return false;
        if (strchr(item->text, ',')) {
            error_hint(err, "put such values in a column of a table");
            return node_refuse(item, err, "a value of 'vary' cannot hold a comma");
        }
        strbuf_printf(out, "%s%s", i ? "," : "", item->text);
    }
    return true;
}

static bool add_names(struct layer *layer, const struct option_row *option, const struct node *map,
                      struct error *err)
{
    for (size_t i = 0; i < map->count; i++) {
        const char *name = map->members[i].key->text;
        const struct node *value = map->members[i].value;
        AUTO(strbuf_free) struct strbuf text = {0};
        AUTO(str_free) char *where = node_place(value);
        if (option->kind == &value_vary && value->kind == NODE_LIST) {
            if (!join_values(&text, value, name, err))
                return false;
        } else if (node_expect(value, NODE_TEXT, name, err)) {
            strbuf_puts(&text, value->text);
        } else {
            if (map->braces && value->kind == NODE_NULL && i > 0)
                error_hint(err, "inside {...}, a value that holds a comma needs quotes around it");
            return false;
        }
        layer_add(layer, option, name, strbuf_text(&text), where);
    }
    return true;
}

static bool add_value(struct layer *layer, const struct option_row *option,
                      const struct node *value, struct error *err)
{
    enum value_shape shape = option->kind->shape;
    if (shape == SHAPE_NAMED && (value->kind == NODE_MAP || value->kind == NODE_NULL))
        return add_names(layer, option, value, err);
    if (shape >= SHAPE_LIST && value->kind == NODE_LIST)
        return add_list(layer, option, value, err);
    return add_text(layer, option, value, err);
}

static bool is_device(const char *key)
{
    return str_equal(key, "on_gpu") || str_equal(key, "on_cpu");
}

static bool refuse_key(const struct node *key, bool per_device, struct error *err)
{
    AUTO(strvec_free) struct strvec known = {0};
    for (struct option_walk w = {0}; option_next_key(&w);)
        if (!per_device || w.row->traits & OPTION_PER_DEVICE)
            strvec_push(&known, w.row->key);
    if (!per_device) {
        strvec_split(&known, "on_gpu on_cpu queue", ' ');
        return node_refuse_key(key, &known,
                               "the keys are the long options of 'snug run --help', with _ for -, "
                               "and command, inputs, words, on_gpu and on_cpu",
                               err);
    }
    AUTO(str_free) char *list = strvec_join(&known, ", ");
    AUTO(str_free) char *hint = str_printf("on_gpu and on_cpu hold only: %s", list);
    if (!option_find(key->text))
        return node_refuse_key(key, &known, hint, err);
    error_hint(err, "%s", hint);
    return node_refuse(key, err, "'%s' cannot depend on the device", key->text);
}

static bool read_layer(const struct node *map, const char *what, bool per_device,
                       struct layer *layer, struct error *err)
{
    if (!map)
        return true;
    if (!node_expect(map, NODE_MAP, what, err))
        return false;
    for (size_t i = 0; i < map->count; i++) {
        const struct node *key = map->members[i].key;
        const struct option_row *option = option_find(key->text);
        if (!per_device && is_device(key->text))
            continue;
        if (!option || (per_device && !(option->traits & OPTION_PER_DEVICE)))
            return refuse_key(key, per_device, err);
        if (layer_find(layer, option->key))
            return node_refuse(key, err, "the key '%s' is repeated, as '%s'", option->key,
                               option->alias);
        if (!add_value(layer, option, map->members[i].value, err))
            return false;
    }
    /* A fault shows even where this site, these flags or this choice of campaigns would hide it. */
    AUTO(spec_free) struct spec trial = {0};
    return layer_apply(layer, &trial, err);
}

static bool read_section(const struct node *map, const char *what, struct section *section,
                         struct error *err)
{
    return read_layer(map, what, false, &section->keys, err) &&
           read_layer(node_get(map, "on_gpu"), "on_gpu", true, &section->on_gpu, err) &&
           read_layer(node_get(map, "on_cpu"), "on_cpu", true, &section->on_cpu, err);
}

static bool read_campaign(struct node_member member, struct section *section, struct error *err)
{
    const char *name = member.key->text;
    section->key = str_dup(name);
    section->where = node_place(member.key);
    if (!name_check(name, err)) {
        node_blame(member.key, err);
        return false;
    }
    if (member.value->kind != NODE_MAP && option_find(name))
        error_hint(err, SHAPE_HINT);
    if (!node_get(member.value, "name"))
        layer_add(&section->keys, option_find("name"), NULL, name, section->where);
    return read_section(member.value, name, section, err);
}

static bool check_top(const struct node *root, struct error *err)
{
    if (!node_expect(root, NODE_MAP, root->document->path, err))
        return false;
    if (node_check_keys(root, "defaults|campaigns", err))
        return true;
    if (node_get(root, "tiers"))
        error_hint(err, "tiers belong in a site file, which --site or the key 'site' names");
    else if (!node_get(root, "campaigns") && !str_starts(err->hint, "did you mean"))
        error_hint(err, SHAPE_HINT);
    return false;
}

bool campaign_file_read(const struct document *document, struct campaign_file *file,
                        struct error *err)
{
    const struct node *root = document->root;
    const struct node *defaults = node_get(root, "defaults"), *list = node_get(root, "campaigns");
    if (!check_top(root, err) || !read_section(defaults, "defaults", &file->defaults, err))
        return false;
    if (node_get(defaults, "name")) {
        error_hint(err, "a campaign's name is its key under 'campaigns'");
        return node_refuse(node_get(defaults, "name"), err, "'name' cannot be a default");
    }
    if (!list || list->kind != NODE_MAP || !list->count) {
        error_hint(err, SHAPE_HINT);
        if (list && !node_expect(list, NODE_MAP, "campaigns", err))
            return false;
        return error_set(err, "'%s' has no campaigns", document->path);
    }
    for (size_t i = 0; i < list->count; i++)
        if (!read_campaign(list->members[i], ARRAY_PUSH(file->campaigns, file->count), err))
            return false;
    return true;
}

static void section_free(struct section *section)
{
    free(section->key);
    free(section->where);
    layer_free(&section->keys);
    layer_free(&section->on_gpu);
    layer_free(&section->on_cpu);
}

void campaign_file_free(struct campaign_file *file)
{
    section_free(&file->defaults);
    for (size_t i = 0; i < file->count; i++)
        section_free(&file->campaigns[i]);
    free(file->campaigns);
    *file = (struct campaign_file){0};
}
