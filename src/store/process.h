/* process: who a writer is, and whether it still exists. */
#pragma once

#include "store/ledger.h"

struct process process_self(struct arena *arena);
/* UNKNOWN unless `self` can see the other's processes, or is the same machine after a restart. */
enum liveness process_liveness(const struct process *self, const struct process *other);
/* Whether the process has open the file that `fd` is. */
bool process_holds(const struct process *process, int fd);
