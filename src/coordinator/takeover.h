/* takeover: how this run's settings compare with those that an earlier run gave its jobs. Pure. */
#pragma once

#include "store/ledger.h"

enum takeover {
    TAKEOVER_FEED,    /* they are the same, so its jobs can run any of our tasks */
    TAKEOVER_KEEP,    /* its jobs keep the tasks that they have, and get no more */
    TAKEOVER_REPLACE, /* -j, a request or a cap has changed: what has not begun is taken back */
};

enum takeover takeover_of(const struct ledger *ledger, uint32_t earlier_run, uint32_t our_run);
