/* lint: command lines that are valid, but seldom mean what they say. */
#pragma once

#include "plan/plan.h"

/* Refuses one that cannot mean what it says. */
bool lint_check(const struct plan *plan, struct error *err);
/* Appends a line for each, which says what will happen and what to write instead. */
void lint_command_line(const struct plan *plan, struct strvec *warnings);
