/* gather_by: which task of a gather a member belongs to. --by may use the members' ids, inputs and
 * columns, and the lets that are made of those, of the gather or of a campaign that it gathers. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/task.h"

struct gather_by;

struct gather_by *gather_by_new(void);        /* until it is compiled, all belong to `all` */
void gather_by_free(struct gather_by **self); /* for AUTO */
/* Those of a gathered campaign's last run. Call it before compiling. */
void gather_by_add_lets(struct gather_by *self, const struct header *header);
/* Borrows the members, of which there must be one. */
bool gather_by_compile(struct gather_by *self, const struct spec *spec,
                       const struct tasklist *members, struct error *err);

/* Sets the task's id, and a key that differs where the id is the same only by chance. The caller
 * frees both, whatever the result. */
bool gather_by_name(const struct gather_by *self, const struct task *member, char **id, char **key,
                    struct error *err);
