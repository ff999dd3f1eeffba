/* lint: command lines that are valid, but seldom mean what they say. */
#pragma once

#include "plan/plan.h"

/* Appends a line for each, which says what will happen and what to write instead. */
void lint_command_line(const struct plan *plan, struct strvec *warnings);
