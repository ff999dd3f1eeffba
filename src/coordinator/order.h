/* order: the order in which a plan's tasks first start. */
#pragma once

#include "learn/autosize.h"

struct start_order {
    uint32_t *items; /* positions in the plan's work; the caller frees them */
    size_t count;
    size_t canaries; /* the first so many must pass before the rest start */
};

/* Canaries come first, and tasks that filled the disk before come last. Infeasible tasks are left
 * out, unless they are to be tried anyway. */
struct start_order order_make(const struct plan *plan, struct autosize *autosize);
