/* foresight: what the campaigns of one call will give a later gather, so that a mistake in that is
 * refused before any of them runs. */
#pragma once

#include "plan/job_builder.h"
#include "plan/plan.h"

struct foresight {
    struct foreseen_campaign {
        char *name;
        struct strvec columns;
        bool collects;
    } * items;
    size_t count;
};

void foresight_free(struct foresight *foresight);
/* Adds nothing if the plan is NULL or was not compiled, since its columns are then unknown. */
void foresight_add(struct foresight *foresight, const struct plan *plan);
/* Compiles a gather with no tasks, in a new builder, if all that it gathers were added. */
bool foresight_check_gather(const struct foresight *foresight, struct job_builder *builder,
                            struct error *err);
