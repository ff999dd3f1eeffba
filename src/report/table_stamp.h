/* table_stamp: the file NAME/merged, which says what a run last wrote its tables from and which
 * files they were. With it, a run that changed nothing rewrites nothing. Losing it costs only time.
 */
#pragma once

#include "store/ledger.h"

/* Digests of what the tables are made from. */
struct table_stamp {
    uint64_t own;    /* the campaign's state; a run that did nothing leaves it as it was */
    uint64_t others; /* the journals of the other campaigns */
};

struct freshness {
    bool results; /* NAME.csv, NAME.json and NAME.jsonl */
    bool run_status;
};

/* Take it before the journals are read for the tables, so that it can only be too old. */
struct table_stamp table_stamp_of(const struct ledger *ledger, const struct strvec *campaigns);
struct freshness table_stamp_check(const struct ledger *ledger, struct table_stamp stamp);
void table_stamp_write(const struct ledger *ledger, struct table_stamp stamp);
