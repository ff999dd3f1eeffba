/* header_edit: the one exception to "a journal is only appended to". It replaces text in the
 * header of a journal whose writer is over, by text of the same length, so that no record moves. */
#pragma once

#include "store/ledger.h"

/* Whether the writer's journal is this user's, or does not exist. */
bool header_edit_is_own(const struct ledger *ledger, const struct writer *writer);
/* Replaces each name in `changes` by its value. The journal is replaced by rename, and only if
 * that changes it. */
bool header_edit(const struct ledger *ledger, const struct writer *writer,
                 const struct pairs *changes, struct error *err);
