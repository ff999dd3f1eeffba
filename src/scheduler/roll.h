/* roll: which jobs are alive, for a reader that asks about many in a row. */
#pragma once

#include "base/map.h"
#include "scheduler/scheduler.h"

enum aliveness { ALIVE_NO, ALIVE_YES, ALIVE_CANNOT_TELL };

/* Zeroed means that nothing has been asked yet. */
struct roll {
    enum backend kind;
    double called_s;
    bool answered, incomplete;
    size_t double_checks;
    struct strvec keys;
    struct map live;
};

/* For a job that is known to have begun. One listing answers all questions for a second. */
enum aliveness roll_ask(struct roll *roll, enum backend kind, const char *job_id);
void roll_free(struct roll *roll);
