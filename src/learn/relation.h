/* relation: how use depends on a task's features, in a form that people can read. Pure. */
#pragma once

#include "learn/samples.h"

/* How much of the variation of log y a power law in x explains, from 0 to 1. *exponent is the
 * law's. An x that is not a number explains nothing of its y. 0 if some x is negative, or if x or y
 * does not vary. */
double relation_strength(const double *x, const double *y, size_t count, double *exponent);

/* A formula for --mem, such as "12M + 1.6K * atoms^2", that holds nearly every example and wastes
 * least. The caller frees it. There must be an example. */
char *relation_formula(const struct samples *samples);

/* The share of the examples' reserved memory-time that learning would have saved, replaying them
 * with `parallel` tasks at once. Negative if it would have cost more. They must all have limits. */
double relation_saving(const struct samples *samples, size_t parallel);
