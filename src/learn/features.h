/* features: the numbers that a task's request may be learned from, each under a name that a formula
 * can use. They are the sizes on disk of the files in its cells, then what the sizer offers. */
#pragma once

#include "plan/job_def.h"

struct features;

/* Borrows the definition. Looks at a few rows, to see which columns hold files. */
struct features *features_new(const struct job_def *def);
void features_free(struct features **features); /* accepts NULL */

const struct strvec *features_names(const struct features *features);
/* One value for each name: NAN where it is text or cannot be had. */
void features_read(const struct features *features, const struct task *task,
                   const struct facts *facts, double *values);
double features_read_one(const struct features *features, size_t feature, const struct task *task,
                         const struct facts *facts);
/* As sizer_feature_as_number. The caller frees it. */
char *features_as_number(const struct features *features, size_t feature, const struct task *task,
                         const struct facts *facts);
