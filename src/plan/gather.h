/* gather: the tasks of a --gather campaign, and the members of each: the tasks of the campaigns
 * that it gathers, less those that are withdrawn. Runs and readers use it alike, and threads may
 * share it.
 *
 * A member's {out} is a dependency like any other. All else about the members is in one hash. */
#pragma once

#include "model/member.h"
#include "store/ledger.h"

struct gather;

/* Takes the array of ledgers, one for each --gather, whose currency has been judged. Borrows the
 * spec. Only with `sized` do the tasks get their sizes. NULL on failure, with the code ENOENT if
 * there is nothing to gather yet. */
struct gather *gather_open(const struct spec *spec, struct ledger **ledgers, bool sized,
                           struct error *err);
void gather_close(struct gather *gather); /* accepts NULL */

/* Each task has the cells that all its members share, and the input of the first. */
const struct tasklist *gather_tasks(const struct gather *gather);

/* Finds the members that their campaign no longer lists, and that the user has not said belong.
 * `latest` is the gather's last header, or NULL. With `keep`, the user says so now: it then returns
 * whether there were any. */
bool gather_find_unlisted(struct gather *gather, const struct header *latest, bool keep);
/* For the next header: for each campaign, the run whose unlisted tasks were said to belong. */
struct pairs gather_kept_unlisted(const struct gather *gather);

/* Which members the task waits for, or NULL. The caller frees it. */
char *gather_hindrance(const struct gather *gather, const char *id);
/* Of the members that are ok: their ids, rows, places, and results other than an {out}. */
uint64_t gather_hash(const struct gather *gather, const char *id);
/* Appends those members. Their tasks are borrowed. */
void gather_members(const struct gather *gather, const char *id, struct members *members);
/* Finds two tasks whose members share one batch's {out} in that campaign, and sets their ids. */
bool gather_find_shared_out(const struct gather *gather, size_t index, const char *ids[2]);
size_t gather_left_out(const struct gather *gather); /* how many members are not ok */
const struct ledger *gather_ledger(const struct gather *gather, size_t index);
