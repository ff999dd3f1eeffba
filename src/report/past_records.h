/* past_records: tells snug's records in an old NAME.json from those of other programs, where they
 * lack snug's mark: release 0.1.0 wrote none, and a program that rewrites the file loses it. The
 * evidence is the NAME.csv that was written with them, so ask before that is replaced. */
#pragma once

#include "store/ledger.h"

struct past_records;

struct past_records *past_records_new(const struct ledger *ledger); /* reads nothing yet */
void past_records_free(struct past_records **past);                 /* for AUTO */

bool past_records_is_ours(struct past_records *past, const char *id);
