/* trust: whether a recorded command line can only be the user's own. Reading a run directory runs
 * nothing from it; `snug resume` does, and asks here first. */
#pragma once

#include "store/ledger.h"

/* Refuses unless the user owns the run directory, the campaign's folder, its runs' journals and
 * its task lists, and no other user can write to any of them. */
bool trust_check(const struct ledger *ledger, struct error *err);
