/* receipt: the file NAME/merged, which says what a run last wrote its tables from and which files
 * they were. With it, a run that changed nothing rewrites nothing. Losing it costs only time. */
#pragma once

#include "store/ledger.h"

/* Digests of what the tables are made from. */
struct receipt {
    uint64_t own;    /* the campaign's state; a run that did nothing leaves it as it was */
    uint64_t others; /* the journals of the other campaigns */
};

struct freshness {
    bool results; /* NAME.csv, NAME.json and NAME.jsonl */
    bool run_status;
};

/* Take it before the journals are read for the tables, so that it can only be too old. */
struct receipt receipt_of(const struct ledger *ledger, const struct strvec *campaigns);
struct freshness receipt_check(const struct ledger *ledger, struct receipt receipt);
void receipt_write(const struct ledger *ledger, struct receipt receipt);
