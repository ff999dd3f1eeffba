/* stamp: an input in brief: the hash of a row, and a file's or directory's stamp as format 1 took
 * it. Probes' answers are kept by it. What a result depends on is os/fingerprint.h's to say.
 *
 * Size and timestamp are only a shortcut: a file with a new timestamp is hashed, and is unchanged
 * if the hash is. Files above STAMP_WHOLE_BYTES are hashed by that much, in evenly spaced pieces.
 * A directory is its entries' names and contents. A word has one unless it is its own id. Safe on
 * any thread. */
#pragma once

#include "model/history.h"
#include "model/task.h"

#define STAMP_WHOLE_BYTES (INT64_C(1) << 30)

struct stamp stamp_take(const struct tasklist *list, const struct task *task);
/* Whether the task list itself says what the task works on, as it does of a row and a piece. */
bool stamp_is_from_list(const struct task *task);
/* False also where it cannot be told: an input that had no stamp never counts as changed. */
bool stamp_changed(const struct tasklist *list, const struct task *task, const struct stamp *then);
/* Of a directory, without reading its files: only the size and the timestamp mean anything. */
struct stamp stamp_times(const struct tasklist *list, const struct task *task);
/* The hash of one file's content, or 0 if it cannot be read. */
uint64_t stamp_file_hash(const char *path);
