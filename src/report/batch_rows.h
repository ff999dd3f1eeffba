/* batch_rows: deals the rows of a batch's result out to its members, by their `id`. Rows are held
 * only from the first member of a batch that is asked for until their own member is. */
#pragma once

#include "input/result.h"
#include "report/view.h"

struct batch_rows;

struct batch_rows *batch_rows_new(const struct view *view); /* borrows it */
void batch_rows_free(struct batch_rows **self);             /* for AUTO; accepts NULL */

/* Reads the result of the task's batch, unless batch_rows_has says that this was done. Rows that
 * are no member's are appended to `others`. */
void batch_rows_deal(struct batch_rows *self, size_t task, struct result *result,
                     struct strvec *others);
bool batch_rows_has(const struct batch_rows *self, size_t task);
/* The caller frees them. Each is JSON. */
struct strvec batch_rows_take(struct batch_rows *self, size_t task);
