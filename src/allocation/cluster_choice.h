/* cluster_choice: which cluster a campaign's jobs go to, where a scheduler's commands can reach
 * several. A campaign stays on the one that it recorded, until the user names another. */
#pragma once

#include "store/ledger.h"

/* Fills in what the user left open, so that the spec names one cluster from now on. */
void cluster_choice_make(struct spec *spec);
/* Before a run: refuses a cluster on which no job could work, or one other than where the
 * campaign's open jobs are, since those would seem to be gone. */
bool cluster_choice_check(const struct spec *spec, const struct ledger *ledger, struct error *err);
