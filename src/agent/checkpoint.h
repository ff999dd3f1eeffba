/* checkpoint: the files that an attempt left for the next one to go on from. They are copied and
 * never moved, so an attempt that spoils its copy costs nothing. Safe on any thread. */
#pragma once

#include "base/error.h"

struct checkpoints {
    char *dir;           /* the {out} that they are in */
    struct strvec names; /* relative to it, oldest first */
    size_t others;       /* files there that are not empty and are no checkpoints */
};

/* What is beneath `dir`, is not empty and matches a glob. A directory matches as a whole. */
void checkpoints_find(struct checkpoints *found, const char *dir, const struct strvec *globs);
void checkpoints_drop(struct checkpoints *found, size_t index);
/* Of names and contents: it changes when a task has advanced. 0 when there are none. */
uint64_t checkpoints_digest(const struct checkpoints *found);
bool checkpoints_copy(const struct checkpoints *found, const char *to_dir, struct error *err);
void checkpoints_free(struct checkpoints *found);
