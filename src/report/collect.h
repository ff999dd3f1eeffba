/* collect: one campaign's tables of results, built in one pass over what its tasks returned. */
#pragma once

#include "report/table_path.h"
#include "report/tables.h"

enum { COLLECT_MAX_SPLITS = 500 };

/* Replaces NAME.csv, NAME.json and NAME.jsonl, and with `split`, NAME.KEY.csv and .json for each
 * top-level key. */
bool collect_write(const struct view *view, bool split, struct merged *merged, struct error *err);
/* DIR/NAME.KEY. `with_hash` sets it apart from that of a key that differs only in case. */
char *collect_split_stem(const struct ledger *ledger, const char *key, bool with_hash);
