/* oracle: lets the store ask a scheduler whether a job is alive, without knowing schedulers. */
#pragma once

#include "store/ledger.h"

struct job_oracle oracle_of_schedulers(void); /* the caller closes it */
