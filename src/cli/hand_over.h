/* hand_over: gives the options of `snug resume` to a campaign's live coordinators. */
#pragma once

#include "settings/args.h"
#include "store/ledger.h"

enum hand_over_result {
    HAND_OVER_NOT_LIVE, /* nothing runs, or it ended before it took them */
    HAND_OVER_DONE,
    HAND_OVER_FAILED,
};

enum hand_over_result hand_over(struct ledger *ledger, const struct invocation *call,
                                struct error *err);
