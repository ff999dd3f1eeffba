/* sheet_load: a user's file as a sheet. It finds the encoding and the format. */
#pragma once

#include "input/layout.h"
#include "input/sheet.h"

/* Fills the empty sheet, and may change `text`. The suffix of `name` is a hint to the format.
 * An error names the line but not the file. */
bool sheet_load(struct sheet *sheet, struct strbuf *text, const char *name,
                const struct layout_options *options, struct error *err);
