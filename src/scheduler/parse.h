/* parse: the sizes, times, numbers and host lists that schedulers print. What cannot be read is -1.
 */
#pragma once

#include "base/str.h"

/* 1500M, 412072K, 1.5G, 42Mn, 51200kb, 8w. A bare number counts in `unit_bytes`. */
int64_t parse_size_bytes(const char *text, int64_t unit_bytes);
/* [DAYS-][[H:]M:]S[.fraction] */
int64_t parse_duration_s(const char *text);
/* The digits that the text begins with. */
int64_t parse_number(const char *text);
/* The number in an environment variable, if it is above 0 and fits; else 0. */
int32_t parse_variable(const char *name);

/* Appends the names in a list such as gpu[01-04,07],login1. False if it is malformed or huge. */
bool hostlist_expand(const char *list, struct strvec *names);
/* The reverse, which folds runs of consecutive names. The caller frees it. */
char *hostlist_fold(const struct strvec *names);

/* The GPU memory that a feature or type spells out (vram80g, a100_40gb), or 0. A model's name
 * alone says nothing, since one model is sold with several sizes. */
int64_t parse_vram_bytes(const char *text);
/* Where the value begins in a list such as cpu=4,mem=2G, or NULL. Either list may be NULL. */
const char *list_value(const char *list, const char *key);
