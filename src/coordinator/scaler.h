/* scaler: submits the jobs that the tasks in the queue still need, as allocation/provision.h sizes
 * them, within -j, the budget and the site's limits. */
#pragma once

#include "coordinator/dispatch.h"

struct scaler;

/* Borrows both. */
struct scaler *scaler_open(const struct coordinator *run, struct dispatch *dispatch);
void scaler_close(struct scaler *scaler);

/* Returns whether all that can be submitted for now has been. */
bool scaler_step(struct scaler *scaler);
double scaler_submitted_s(const struct scaler *scaler); /* when it last did; -INFINITY: never */
