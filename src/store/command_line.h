/* command_line: the words that started a run, as they are recorded. A shell's glob can make
 * thousands of them. Those repeat the run's task list, so they are stored as a range of it. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"

/* The longest stretch of words that are the inputs of consecutive tasks, if it is long. */
struct listed_words command_line_find_listed(const struct strvec *words,
                                             const struct tasklist *tasks);
/* Appends the words that are not in the stretch. */
void command_line_shorten(const struct strvec *words, struct listed_words listed,
                          struct strvec *rest);

/* Fills `words` with a run's whole command line. With `with_secrets` it has the values of
 * --env, if the run is the user's own. False, with no words, if it was not recorded or its task
 * list is damaged. */
bool command_line_read(const struct ledger *ledger, const struct header *header, bool with_secrets,
                       struct strvec *words);
