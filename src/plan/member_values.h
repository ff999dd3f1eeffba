/* member_values: the placeholders' values for the members of a batch or a gather, as far as a plan
 * knows them. */
#pragma once

#include "plan/job_def.h"
#include "plan/upstream.h"

/* A zeroed one has no members. */
struct member_values {
    struct members members; /* the `upstream` of each has all its names */
    struct template_member *items;
};

/* Adds a member of a batch. False if some of its lets and probes cannot be had. */
bool member_values_add(struct member_values *self, const struct job_def *def,
                       const struct upstream *upstream, const struct task *task,
                       const struct request *request, const struct pairs *shrunk);
/* Gives `values` those members, or the ones that its task gathers. `names` are the values' own, and
 * get what command/member_words.h adds. */
bool member_values_apply(struct member_values *self, const struct job_def *def,
                         const struct ledger *ledger, struct template_values *values,
                         struct pairs *names, struct error *err);
void member_values_free(struct member_values *self); /* for AUTO */
