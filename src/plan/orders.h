/* orders: what one coordinator of a detached run tells the next about each task. They make the
 * coordinators one run: nothing is judged stale or retried only because another has taken over. */
#pragma once

#include "plan/plan.h"

/* A task's byte is an enum choice, and these marks. */
enum task_mark {
    MARK_AMONG_FIRST = 0x40, /* it counts for the rule of the first tasks */
    MARK_CANARY = 0x80,
};

/* Both need a plan that has orders. */
uint8_t orders_marks(const struct plan *plan, uint32_t task);
/* Fills in the plan's choices. If a coordinator has worked from these orders and was then killed,
 * the journals tell how far it got. */
void orders_choose(const struct plan *plan, uint8_t *choices);
