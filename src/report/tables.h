/* tables: the files derived from the journals. Each is streamed to a new file and replaces the old
 * one by rename, so they can be rebuilt at any time, by any number of processes. One that finds
 * afterwards that a run ended meanwhile starts again, lest it leave a stale table in the place of
 * that run's. So a coordinator records its stop first, and rebuilds then. */
#pragma once

#include "report/view.h"

struct merged {
    struct strvec paths;    /* of the files written */
    struct strvec warnings; /* one line each */
};

/* For a run: the tables of its campaign and of later stages, and run_status.csv, with every
 * campaign; each only if it is not up to date. Refreshes the ledger. `listed` is the coordinator's
 * own task list, which saves holding a second copy. Warnings are appended. */
bool tables_update(struct ledger *ledger, const struct tasklist *listed, struct strvec *warnings,
                   struct error *err);

/* For `merge`: the tables of the campaign `name`, or with NULL of all, and run_status.csv. */
bool tables_merge(const char *dir, const char *name, bool split, struct merged *merged,
                  struct error *err);
void merged_free(struct merged *merged); /* for AUTO */

/* Shards end on several hosts at about one time, and a mount may show their journals as they were a
 * minute ago. After this, the next refresh of a sharded campaign sees them as they are. */
void tables_revalidate(const struct ledger *ledger);
