/* results: whether a task's result is still whole, and what an attempt's checkpoints came from. */
#pragma once

#include "store/outputs.h"

/* Appends what is in an {out}, for struct tracking. The paths are in the arena. */
void results_list(const char *out, struct dep_list *results, struct arena *arena);
/* How the result of the task's last attempt falls short of that list, or NULL. Files may have been
 * added to it, or have grown. The caller frees the text. Safe on any thread. */
char *results_find_loss(const struct ledger *ledger, const struct history *history,
                        const struct dep_list *results);

/* Whether someone has added to or changed the result of the task's last attempt, so that replacing
 * it would remove their work. */
bool results_were_added_to(struct ledger *ledger, const struct history *history);
/* The same of any attempt's result, which is at `out`. */
bool results_have_additions(struct ledger *ledger, const struct attempt *attempt, const char *out);

/* Where a task has failed since it last succeeded, or now follows another in a batch, moves that
 * older result from out/ back to its attempt's directory. */
bool results_retire(const struct ledger *ledger, const struct history *history, struct error *err);

/* attempts/<task>/<n>/sources: the files that an attempt's checkpoints are made from. */
bool results_write_sources(const struct place *place, const struct dep_list *sources,
                           struct error *err);
/* False if the file is damaged. Format 1 has none, which gives an empty list. */
bool results_read_sources(const struct place *place, struct dep_list *sources, struct arena *arena);
void results_drop_sources(const struct place *place);
