#include "settings/overrides.h"

#include "settings/option.h"

bool override_parse(const char *text, size_t *name_length, const struct option_row **option,
                    const char **value)
{
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        size_t length = strcspn(colon + 1, "=");
        AUTO(str_free) char *key = str_ndup(colon + 1, length);
        if (colon[1 + length] && (*option = option_find(key))) {
            *name_length = (size_t)(colon - text);
            *value = colon + length + 2;
            return true;
        }
    }
    return false;
}

bool overrides_add(struct layer *layer, const struct strvec *sets, const char *campaign,
                   struct error *err)
{
    for (size_t i = 0; i < sets->count; i++) {
        size_t length = 0;
        const struct option_row *option = NULL;
        const char *value = NULL;
        if (override_parse(sets->items[i], &length, &option, &value) &&
            length == strlen(campaign) && str_starts(sets->items[i], campaign) &&
            !layer_add_text(layer, option, value, option_flag(option->key).text, err))
            return false;
    }
    return true;
}

bool overrides_check(const struct strvec *sets, const struct strvec *campaigns, struct error *err)
{
    for (size_t i = 0; i < sets->count; i++) {
        size_t length = 0;
        const struct option_row *option = NULL;
        const char *value = NULL;
        if (!override_parse(sets->items[i], &length, &option, &value) ||
            str_equal(option->key, "name")) {
            error_hint(err, "KEY is a key of the YAML file, as in --set fold:max_mem=48G");
            return error_set(err, "--set '%s' is not NAME:KEY=VALUE", sets->items[i]);
        }
        AUTO(str_free) char *name = str_ndup(sets->items[i], length);
        if (!strvec_has(campaigns, name)) {
            error_hint(err, "--set is for one campaign of a YAML file; a flag holds for all");
            return error_set(err, "--set names the campaign '%s', and there is none", name);
        }
    }
    return true;
}
