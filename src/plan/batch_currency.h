/* batch_currency: the members of a batch share one result, so it is current for all or for none. */
#pragma once

#include "store/ledger.h"

/* Call it once each task has been judged by its own row and earlier stages, and each leader by the
 * batch's files too. A batch that has lost a member, withdrawn or redone, is stale. */
void batch_currency_spread(struct ledger *ledger);
