/* piece_files: pieces as files, in a temporary directory that lasts as long as this object. If the
 * process is killed, it goes as any scratch space does. It may be used on any one thread. */
#pragma once

#include "input/piece_reader.h"
#include "model/task.h"

struct piece_files;

struct piece_files *piece_files_new(void);        /* makes no directory yet */
void piece_files_free(struct piece_files *files); /* removes it; accepts NULL */

/* Writes the task's piece, and returns the task as a command should see it: with that file as its
 * input. It lasts as long as `files`. NULL on failure, with the code ESTALE if the input changed.
 */
const struct task *piece_files_add(struct piece_files *files, struct piece_reader *reader,
                                   const struct task *task, struct error *err);
const char *piece_files_dir(const struct piece_files *files); /* NULL until a piece is added */
