/* snapshot: a long journal in a form that folds several times as fast.
 *
 * It is derived, may always be deleted, and is no part of the format: it is used only if its
 * layout is this build's and the journal still has the very bytes that it was made from. */
#pragma once

#include "store/ledger.h"

/* Folds as much of a journal as its snapshot covers, and moves the writer's reading past that.
 * Does nothing without a sound snapshot. */
void snapshot_fold(struct ledger *ledger, struct writer *writer, int journal_fd);
/* Writes those that runners who are over lack. A failure only leaves one unwritten. */
void snapshot_write_missing(struct ledger *ledger);
