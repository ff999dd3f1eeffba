/* private_values: text that reaches a command through its environment, and so is in no record.
 * Even a hash of it must not be recorded, since a reader could try out guesses. */
#pragma once

#include "model/spec.h"

/* Appends the fixed parts of each --env value, and the value of each variable that `text` reads. */
void private_values_list(const struct spec *spec, const char *text, struct strvec *values);
/* Whether a word that names no file may be made from one of them. A path in a folder that exists
 * is taken for a path. */
bool private_values_may_give(const struct strvec *values, const char *word);
