/* learned: what finished tasks show about memory, as a formula to paste into --mem. */
#pragma once

#include <stdio.h>

#include "learn/samples.h"

/* A line or two, each after `indent`; nothing where there is too little to go by. */
void learned_print(const struct samples *samples, const char *indent, FILE *stream);
