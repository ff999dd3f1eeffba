/* orphans: the tables that stay behind when a campaign's folder is deleted. A new campaign of the
 * same name clears them away, so that none of their records passes for one of its own. */
#pragma once

#include "store/ledger.h"

/* Before a campaign's first run. It removes the tables that the run would replace, and moves the
 * others aside with a warning. Other programs' records stay in NAME.json. */
bool orphans_clear(const struct ledger *ledger, bool collects, struct strvec *warnings,
                   struct error *err);
