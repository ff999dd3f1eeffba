/* space: the disk space that a campaign holds, by kind, and freeing it. */
#pragma once

#include "store/ledger.h"

struct space {
    int64_t bytes;
    size_t count; /* of attempts or results */
};

/* What lies at and beneath an entry of `dir`, as the disk counts it. No link is followed. */
int64_t space_of_entry(int dir, const char *name);
/* The same for all that is in the campaign's folder. */
int64_t space_of_campaign(const struct ledger *ledger);

struct space_setup {
    struct ledger *ledger;
    const struct tasklist *tasks;
    const char *work_dir; /* the run's */
    bool is_live;
};

/* What failed attempts left in their {out}; with `remove`, it goes. Logs and older results stay. A
 * task that has not succeeded keeps its files while it may go on from a checkpoint, or while the
 * run is live, or if they may hold its input. Returns false, with err set, if something could not
 * be removed. */
bool space_of_failed(const struct space_setup *setup, bool remove, struct space *space,
                     struct error *err);
/* The same for the results of withdrawn tasks, but for those that a batch shares with other tasks,
 * or that someone has added to. */
bool space_of_withdrawn(struct ledger *ledger, bool remove, struct space *space, struct error *err);
/* Removes all that snug wrote in the folder of a campaign that is not live. Sets *is_gone unless
 * other files keep the folder there. */
bool space_remove_campaign(struct ledger *ledger, const struct tasklist *tasks, bool *is_gone,
                           struct error *err);
