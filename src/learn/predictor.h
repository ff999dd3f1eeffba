/* predictor: feeds a campaign's finished attempts to a learner of one resource, with whichever
 * feature of the tasks predicts it best. */
#pragma once

#include "learn/learner.h"
#include "learn/samples.h"
#include "plan/plan.h"

struct predictor;

/* For RESOURCE_MEM or RESOURCE_TIME. Borrows the campaign. */
struct predictor *predictor_new(const struct plan *plan, enum resource which);
void predictor_free(struct predictor **predictor); /* for AUTO; accepts NULL */

/* Starts afresh from the latest successes in the ledger: of earlier runs and other shards too. */
void predictor_review(struct predictor *predictor);
/* The same, but only far enough for predictor_samples, which is much cheaper. */
void predictor_recall(struct predictor *predictor);
/* `known_at_start` is predictor_known when its request was chosen. */
void predictor_add(struct predictor *predictor, uint32_t task, const struct attempt *success,
                   size_t known_at_start);
/* The task is still out, and has needed more than `amount` within `seconds`. */
void predictor_exceeded(struct predictor *predictor, uint32_t task, double amount, double seconds);
void predictor_settle(struct predictor *predictor, uint32_t task); /* it is no longer out */

size_t predictor_known(const struct predictor *predictor);
double predictor_largest(const struct predictor *predictor); /* use, of all that it was taught */
/* The feature in use, or NULL while none varies. Until a few tasks have ended it is a guess. */
const char *predictor_feature(const struct predictor *predictor);
/* The task's feature, made such that use rises with it; a typical one where the task has none.
 * Safe on any thread. */
double predictor_x(const struct predictor *predictor, uint32_t task);
struct prediction predictor_advise(struct predictor *predictor,
                                   const struct learner_query *question);

/* Of memory. Fills the zeroed `samples`. */
void predictor_samples(const struct predictor *predictor, struct samples *samples);
