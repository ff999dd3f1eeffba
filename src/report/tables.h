/* tables: the files derived from the journals. Each is streamed to a draft and replaces the old
 * one by rename, so they can be rebuilt at any time, by any number of processes. */
#pragma once

#include "base/error.h"

struct ledger;

/* Rebuilds the campaign's own tables, if it collects results, and run_status.csv, in which other
 * campaigns' rows are read from their journals. Does next to nothing where the tables are already
 * up to date. Warnings, one line each, are appended to `warnings`. */
bool tables_update(const char *dir, const struct ledger *ledger, struct strvec *warnings,
                   struct error *err);
