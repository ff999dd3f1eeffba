/* strings: the functions of formulas that yield text. Private to this folder. */
#pragma once

#include "formula/formula.h"

/* Each takes its arguments' texts, and appends the result. One that would pass FORMULA_MAX_TEXT is
 * cut off somewhere beyond that length. */
bool strings_replace(struct strbuf *out, const struct value *args, struct error *err);
bool strings_sub(struct strbuf *out, const struct value *args, struct error *err);
bool strings_basename(struct strbuf *out, const struct value *args, struct error *err);
bool strings_dirname(struct strbuf *out, const struct value *args, struct error *err);

bool strings_check_pattern(const char *regex, struct error *err);
