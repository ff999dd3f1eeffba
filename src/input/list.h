/* list: a campaign's tasks, from its files, words or table, times its --vary values. */
#pragma once

#include "base/error.h"
#include "input/files.h"

/* Fills the empty `tasks` in input order: INPUTs (each sorted by bytes), :::, then --list.
 * An INPUT that matches nothing is an error, and so is a list with no task. --only and --shard
 * are not applied. The caller frees `tasks`, also after a failure. */
bool list_tasks(const struct spec *spec, own_entry_test *is_own, struct tasklist *tasks,
                struct error *err);

/* Whether list_tasks would use up standard input, which can be done only once. */
bool list_reads_stdin(const struct spec *spec);

/* Whether --only lets the task through: there is no --only, or one of them is the id, or a glob
 * that matches the id, the input, or the last component of either. Here `*` matches a slash too. */
bool list_selects(const struct spec *spec, const struct task *task);

/* Refuses an --only that selects no task. */
bool list_check_only(const struct spec *spec, const struct tasklist *tasks, struct error *err);

/* The id that a path has as an input, for commands that take a TASK. The caller frees it. */
char *list_file_id(const char *path);
