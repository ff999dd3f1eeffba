/* keyed_mark: tells snug's own records in NAME.json from those of other programs. */
#pragma once

#include "base/json_scan.h"

#define KEYED_MARK ":\t" /* what snug writes after a record's key */

/* Whether snug wrote this record: its key starts a line, and a tab follows the colon. Other
 * programs that put a tab there also indent the key. */
bool keyed_is_marked(struct json_span key);
/* Whether the file begins with a record of snug's. */
bool keyed_has_mark(const char *path);
