/* keyed_mark: tells snug's own records in NAME.json from those of other programs. */
#pragma once

#include "base/json_scan.h"

#define KEYED_MARK "  \n" /* how snug ends the line of a record, after any comma */

/* Whether snug wrote this record: its key starts a line, and the mark ends it. */
bool keyed_is_marked(struct json_item record);
/* Whether the file begins with a record of snug's. */
bool keyed_has_mark(const char *path);
