/* writes: works out which files a campaign's tasks write, from what happened to the files of all
 * their attempts. It reads nothing itself.
 *
 * Tasks write a file that one of them created. They also write a path that differs from task to
 * task, once two attempts have written to theirs and no successful one has left its own alone. */
#pragma once

#include "model/history.h"
#include "plan/stale.h"

struct writes;

struct writes *writes_new(void);
void writes_free(struct writes **writes); /* for AUTO */

/* First name each path that will be asked about, then add every attempt of every task. */
void writes_watch(struct writes *writes, const char *path);
void writes_add(struct writes *writes, const struct history *history, const struct attempt *attempt,
                const struct dep_list *files);
/* The files that every task names, and that a successful attempt did not write to. */
void writes_add_left_alone(struct writes *writes, const struct dep_list *shared);

/* Sets the file's `writer` and the fields that follow it. */
void writes_explain(const struct writes *writes, struct observed_file *file);
/* Whether a task that writes to this file left it with this content. */
bool writes_left(const struct writes *writes, const char *path, uint64_t hash);
