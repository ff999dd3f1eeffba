/* batch_currency: the members of a batch share one result, so it is current for all or for none. */
#pragma once

#include "store/ledger.h"

/* Call it once each task has been judged by its own row and earlier stages, and each leader by the
 * batch's files too. A batch that has lost a member, withdrawn or redone, is stale. */
void batch_currency_spread(struct ledger *ledger);
/* Whether the attempt changed or removed a member's input, or a file in one of its cells. */
bool batch_currency_has_edited(struct ledger *ledger, const struct attempt *attempt);
/* Whether a task, or a member of its batch, used a result of the earlier stage that is now in
 * another place, as it is once that stage has been batched anew. `end` is that of its last attempt.
 */
bool batch_currency_result_moved(const struct ledger *earlier, const struct history *history,
                                 const struct end *end);
