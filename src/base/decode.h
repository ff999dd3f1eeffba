/* decode: text as editors and spreadsheets save it, turned into UTF-8. */
#pragma once

#include "base/error.h"

/* Converts UTF-16 that starts with a byte order mark, and removes UTF-8's mark.
 * Any other bytes stay as they are. */
bool decode_marked(struct strbuf *text, struct error *err);

/* The same, and also UTF-16 without a mark, and Windows-1252 where the text is not UTF-8. */
bool decode_to_utf8(struct strbuf *text, struct error *err);
