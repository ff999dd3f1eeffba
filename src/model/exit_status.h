/* exit_status: how a command of snug ends. Among the first four, a higher one is worse. */
#pragma once

enum exit_status {
    EXIT_ALL_OK = 0,
    EXIT_SOME_FAILED = 1,
    EXIT_REFUSED = 2,      /* nothing was started */
    EXIT_CANNOT_GO_ON = 3, /* the run can be resumed */
    EXIT_SIGNAL_BASE = 128,
};
