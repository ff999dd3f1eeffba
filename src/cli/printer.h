/* printer: the standard output of successful tasks, whole and never interleaved, from the store
 * and in constant memory. */
#pragma once

#include "plan/plan.h"
#include "report/progress.h"

struct printer;

/* Borrows both. */
struct printer *printer_open(const struct plan *plan, struct progress_line *line);
void printer_close(struct printer *printer); /* accepts NULL */

/* Into a file or pipe, prints what earlier runs stored, as far as the order allows. */
bool printer_begin(struct printer *printer, struct error *err);
/* The task will not run again in this session. */
bool printer_settled(struct printer *printer, uint32_t task, struct error *err);
/* Prints what --keep-order held back behind tasks that never ended. */
bool printer_finish(struct printer *printer, struct error *err);
