/* lookup: finds the campaigns and tasks that a command that reads a run is asked about. */
#pragma once

#include "report/view.h"
#include "settings/args.h"

enum lookup_scope { SCOPE_ALL, SCOPE_LATEST };

/* The campaigns that the call is about: that of --name, or else those in `scope`. No run at all, or
 * an unknown name, is an error that says what there is. */
bool lookup_names(const struct invocation *call, enum lookup_scope scope, struct strvec *names,
                  struct error *err);
/* Opens them, and warns on standard error of any damage. Close `views` in either case. */
bool lookup_open(const struct invocation *call, enum lookup_scope scope, struct views *views,
                 struct error *err);

/* Reads what was written since, and opens the campaigns that have begun, such as a second stage. */
bool lookup_refresh(const struct invocation *call, struct views *views, struct error *err);

/* The task that a TASK operand names: by its id, its id as snug prints it, or its path. */
const struct task *lookup_task(const struct view *view, const char *operand);
/* The same in several campaigns: that where it is under way, or else the one that ran it last,
 * whose position goes in *view. NULL, with err set, if none has. */
const struct task *lookup_busiest(const struct views *views, const char *operand, size_t *view,
                                  struct error *err);
/* Sets the error for an operand that names no task, with the nearest id. Returns false. */
bool lookup_no_such_task(const struct views *views, const char *operand, struct error *err);
