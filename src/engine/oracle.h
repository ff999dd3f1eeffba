/* oracle: lets the store ask a scheduler whether a job is alive, without knowing schedulers. */
#pragma once

#include "store/ledger.h"

struct job_oracle oracle_of_schedulers(void); /* the caller closes it */
/* Also notices jobs that were lost before they began. One that `waits` for the run to end first
 * gives their journals time to show in the run directory `dir`. */
struct job_oracle oracle_for_reader(const char *dir, bool waits);
