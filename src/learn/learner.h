/* learner: requests from finished tasks. Pure. docs/methods.md gives the method.
 *
 * The learner mixes the experts of learn/forecast.h, each weighted by the likelihood that it gave
 * to recent outcomes. From the mixture it chooses the series of requests with the least expected
 * waste. Live runs and `snug replay` both use it. */
#pragma once

#include "learn/forecast.h"

struct learn_tuning {
    struct kernel_tuning kernel;
    double memory;    /* score = memory * score + ln(density + 0.01) */
    double sharpness; /* an expert's weight is exp(sharpness * (score - best score)) */
    /* A share (doubt + beyond * ln(x / the largest x seen)) / n^1.5 is spread evenly, in logs, up
     * to the preset. */
    double doubt, beyond;
    /* The nuisance of a failure, on top of the lost work, in bytes held for the task's time:
     * a share of the request, a fixed amount, and a fixed number of byte-seconds. The last makes
     * short tasks get the wider margins, since those cost least there. */
    double penalty_share, penalty_bytes, penalty_byte_s;
    double penalty_max; /* the fixed parts are at most so many times the expected peak */
};

extern const struct learn_tuning learn_defaults;

struct learner;

struct learner *learner_new(const struct learn_tuning *tuning); /* borrows it */
void learner_free(struct learner **learner);                    /* for AUTO */
size_t learner_known(const struct learner *learner);

/* A task has ended well. `known_at_start` is learner_known when its request was chosen, so that
 * the experts are judged on what they could have said then. */
void learner_add(struct learner *learner, struct sample sample, size_t known_at_start);
/* A task that is still out has used more than sample.y. It counts as a sample a little above that
 * until learner_settle, so a run of failures does not wait for its outcomes. */
void learner_exceeded(struct learner *learner, uint32_t task, struct sample sample);
void learner_settle(struct learner *learner, uint32_t task);

struct learner_query {
    double x;
    double preset;   /* what to ask for while nothing is known, and the top of early doubt */
    double exceeded; /* this task is known to need more than this; or 0 */
    bool stretches;  /* a limit that proves too low can be raised in place */
    bool is_pooled;  /* and in small steps, from memory that a job holds for all its tasks */
};

/* The limit that a task will end with. */
struct final_limit {
    double mean, deviation;
    double error; /* the standard error of that mean */
    double high;  /* which 19 in 20 stay within, or else all that are known */
};

struct prediction {
    double request;
    double expected;          /* a typical y; 0 while nothing is known */
    double risk;              /* that the request is too low */
    struct final_limit final; /* only if it is pooled */
};

/* For memory: the next of the series of requests with the least expected waste. If it is pooled,
 * the first limit that leaves the least expected final one, which is low where peaks differ. */
struct prediction learner_least_waste(const struct learner *learner,
                                      const struct learner_query *query);
/* For time, where asking for too much costs little: the least request with at most this risk. */
struct prediction learner_within_risk(const struct learner *learner,
                                      const struct learner_query *query, double risk);
