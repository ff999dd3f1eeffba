/* shared_files: the lists of dependencies that many attempts share, by their hash. */
#pragma once

#include "base/arena.h"
#include "model/deps.h"

struct shared_files;

struct shared_files *shared_files_new(void);
void shared_files_free(struct shared_files *files);
/* Copies the list, unless it has one with that hash. */
void shared_files_add(struct shared_files *files, uint64_t hash, struct dep_list list);
/* NULL if there is none. It lasts until the next is added. */
const struct dep_list *shared_files_find(const struct shared_files *files, uint64_t hash);
