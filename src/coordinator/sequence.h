/* sequence: the campaigns of one call, in order. Under --detach, those that must wait for a
 * detached one are left with it, and a backstop starts them when it has ended. */
#pragma once

#include "coordinator/stage.h"
#include "model/exit_status.h"
#include "store/session.h"

struct stage_result {
    int status;    /* an exit status */
    bool go_on;    /* later campaigns should still run */
    bool detached; /* it left the rest to the scheduler */
};

/* How the command shows the campaigns to the user. */
struct presenter {
    /* Runs a planned stage through coordinator_run. `later_stages` is for struct run_setup. */
    struct stage_result (*run)(void *context, struct stage *stage, const char *later_stages,
                               struct error *err);
    /* Refuses a plan whose tables or results would replace someone else's file. */
    bool (*check_files)(const struct plan *plan, struct error *err);
    /* Makes the commands in a refusal's hint name the campaign. */
    void (*place_hint)(const char *dir, const char *name, struct error *err);
    notice_sink *notice;
    void *context;
};

/* Plans and checks all the campaigns, so that none starts if any is refused, and then runs them.
 * Returns the exit status. */
int sequence_run(const struct campaigns *campaigns, const struct presenter *presenter,
                 struct error *err);
/* The same for the `later_stages` of a campaign that has ended, less those that were started. */
int sequence_resume(const char *later_stages, const struct presenter *presenter, struct error *err);
void sequence_list_names(const char *later_stages, struct strvec *names);
