/* names: the directory <task> that an id has beneath out/ and attempts/. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"

char *names_of(const struct ledger *ledger, const char *id); /* the caller frees it */
/* The tasks of a list that cannot have their default name, since it would nest with another's:
 * those recorded earlier, and those found now. The caller frees the pairs. */
void names_assign(struct ledger *ledger, const struct tasklist *tasks, const char *digest,
                  struct pairs *names);
