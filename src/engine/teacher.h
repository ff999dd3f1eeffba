/* teacher: feeds a campaign's finished attempts to a learner of one resource, with whichever
 * feature of the tasks predicts it best. */
#pragma once

#include "model/lesson.h"
#include "plan/plan.h"
#include "policy/learn.h"

struct teacher;

/* For RESOURCE_MEM or RESOURCE_TIME. Borrows the campaign. */
struct teacher *teacher_new(const struct plan *plan, enum resource which);
void teacher_free(struct teacher **teacher); /* for AUTO; accepts NULL */

/* Starts afresh from the latest successes in the ledger: of earlier runs and other shards too. */
void teacher_review(struct teacher *teacher);
/* The same, but only far enough for teacher_lesson, which is much cheaper. */
void teacher_recall(struct teacher *teacher);
/* `known_at_start` is teacher_known when its request was chosen. */
void teacher_add(struct teacher *teacher, uint32_t task, const struct attempt *success,
                 size_t known_at_start);
/* The task is still out, and has needed more than `amount` within `seconds`. */
void teacher_exceeded(struct teacher *teacher, uint32_t task, double amount, double seconds);
void teacher_settle(struct teacher *teacher, uint32_t task); /* it is no longer out */

size_t teacher_known(const struct teacher *teacher);
double teacher_largest(const struct teacher *teacher); /* use, of all that it was taught */
/* The feature in use, or NULL while none varies. Until a few tasks have ended it is a guess. */
const char *teacher_feature(const struct teacher *teacher);
/* The task's feature, made such that use rises with it; a typical one where the task has none.
 * Safe on any thread. */
double teacher_x(const struct teacher *teacher, uint32_t task);
struct advice teacher_advise(struct teacher *teacher, const struct question *question);

/* Of memory. Fills a zeroed lesson. */
void teacher_lesson(const struct teacher *teacher, struct lesson *lesson);
