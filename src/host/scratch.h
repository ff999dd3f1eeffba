/* scratch: the directories that one supervisor gives its tasks as $TMPDIR.
 *
 *     BASE/snug-<host><random>/<n>        one attempt's
 *     BASE/snug-<host><random>/worker     a worker's own, for as long as it lives
 *
 * The supervisor holds a lock on the outer directory. So one of this host's that is not locked
 * was left by a supervisor that was killed, and scratch_remove_abandoned removes it. */
#pragma once

#include "base/error.h"

struct scratch;

/* Which path the next attempt gets. */
enum scratch_reuse { SCRATCH_NEW_PATH, SCRATCH_SAME_IF_EMPTY, SCRATCH_SAME_PATH };

struct scratch *scratch_open(void);          /* makes no directory yet */
void scratch_close(struct scratch *scratch); /* removes all */

/* Each returns the path of an empty directory, which lasts until its `end`; or NULL, with errno. */
const char *scratch_begin_attempt(struct scratch *scratch);
const char *scratch_begin_worker(struct scratch *scratch);
bool scratch_is_used(const struct scratch *scratch); /* the attempt has left something */
/* Removes what the attempt left. */
void scratch_end_attempt(struct scratch *scratch, enum scratch_reuse reuse);
void scratch_end_worker(struct scratch *scratch);

/* BASE: the first of $TMPDIR, /tmp, /var/tmp and /dev/shm that the user may write to. After a
 * `begin` that failed, the one that is full, or else the first. */
const char *scratch_base(const struct scratch *scratch);
/* The outer directory if it is in tmpfs, where files use memory; else NULL. */
const char *scratch_in_memory(const struct scratch *scratch);

void scratch_remove_abandoned(void);
