/* currency: finds out which of a campaign's outcomes are current. It looks at their files, asks
 * plan/stale.h, and tells the ledger, whose histories then read `stale` or `withdrawn`. It writes
 * nothing, so runs and readers use it alike. */
#pragma once

#include "os/fingerprint.h"
#include "plan/gather.h"
#include "plan/stale.h"
#include "store/ledger.h"

struct currency_check;

/* What only a run knows. All is borrowed. */
struct currency_setup {
    const struct spec *spec;
    const struct tasklist *tasks;  /* as they are listed now */
    struct ledger *const *earlier; /* the stages before it, already checked */
    size_t earlier_count;
    const struct gather *gather; /* or NULL */
    /* Or NULL. Brings an end up to date with this run's options, in memory, and returns whether
     * that changed it. It is called on any thread, and allocates from the arena. */
    bool (*revise)(void *context, const struct history *history, struct end *end,
                   struct arena *arena);
    void *context;
};

/* With a NULL setup, it goes by what the last run was given, and opens the earlier stages. */
struct currency_check *currency_open(struct ledger *ledger, const struct currency_setup *setup);
void currency_close(struct currency_check *check); /* accepts NULL */
/* Judges the tasks of a shard. A file that it has examined is taken not to have changed since. */
void currency_judge(struct currency_check *check, struct shard shard);
struct fingerprinter *currency_fingerprinter(const struct currency_check *check);

/* Of the judged failures, then successes, that are redone unasked only if that is cheap. */
void currency_redo_costs(const struct ledger *ledger, struct redo_cost costs[2]);

/* The campaigns that a spec gathers, judged, as gather_open takes them. NULL on failure. */
struct ledger **currency_open_gathered(const char *dir, const struct spec *spec, struct error *err);

/* All three steps, for a reader. */
void currency_update(struct ledger *ledger, struct shard shard);

/* Calls `visit` for each file that the task's last attempt depended on. */
void currency_visit_files(struct ledger *ledger, const struct history *history,
                          void (*visit)(void *context, const struct observed_file *file),
                          void *context);
