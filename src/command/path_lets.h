/* path_lets: the lets that are known as soon as a task is listed, since they are made only of its
 * input's path, its cells and other such lets. An id may use these: it must not change when a file
 * is edited, or with the machine. */
#pragma once

#include "base/error.h"
#include "model/spec.h"
#include "model/task.h"

struct path_lets;

/* Borrows both. */
struct path_lets *path_lets_new(const struct settings *lets, const struct strvec *columns);
void path_lets_free(struct path_lets *self); /* accepts NULL */

/* Compiles the let at that position, and those that it uses. Refuses one of another kind. */
bool path_lets_want(struct path_lets *self, size_t position, struct error *err);
bool path_lets_use_column(const struct path_lets *self, int column); /* does a wanted one? */
/* Sets the text of each wanted let, as its placeholder has it. */
bool path_lets_evaluate(const struct path_lets *self, const struct task *task, struct pairs *texts,
                        struct error *err);
