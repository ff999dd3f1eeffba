/* lists: the task lists in tasks/. */
#pragma once

#include "store/ledger.h"

/* Writes the list unless an equal one is there. Returns its digest, which the caller frees. */
char *lists_store(struct ledger *ledger, const struct tasklist *tasks, struct error *err);
/* Appends the digests of the runners' lists, each once, in the order of their last use. */
void lists_used(const struct ledger *ledger, struct strvec *digests);
/* Calls `visit` for each id of a list. Damage becomes a warning of the ledger. */
void lists_visit_ids(struct ledger *ledger, const char *digest,
                     void (*visit)(void *context, const char *id), void *context);
