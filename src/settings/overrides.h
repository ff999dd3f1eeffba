/* overrides: --set NAME:KEY=VALUE, a flag for one campaign of a YAML file. */
#pragma once

#include "settings/layer.h"

/* Splits the text of a --set. False if it has another form, or KEY is no option. The campaign's
 * name is the first *name_length bytes, and *value points into the text. */
bool override_parse(const char *text, size_t *name_length, const struct option_row **option,
                    const char **value);
/* Adds those of `sets` that are for the campaign. */
bool overrides_add(struct layer *layer, const struct strvec *sets, const char *campaign,
                   struct error *err);
/* Refuses one that is malformed, or is for none of the campaigns. */
bool overrides_check(const struct strvec *sets, const struct strvec *campaigns, struct error *err);
