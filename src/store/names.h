/* names: the directory <task> that an id has beneath out/ and attempts/. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"

char *names_of(const struct ledger *ledger, const char *id); /* the caller frees it */
/* The tasks of a list that cannot have their default name, since it would nest with another's or,
 * on this disk, be the same: those recorded earlier, and those found now. `digest` is the list's,
 * or NULL if it is not stored yet. The caller frees the pairs. */
void names_assign(struct ledger *ledger, const struct tasklist *tasks, const char *digest,
                  struct pairs *names);
bool names_ignore_case(const struct ledger *ledger); /* whether the campaign's disk does */
