/* handovers: options that `snug resume` leaves for a live coordinator, numbered from 1. They are
 * private files, so only the run's owner can make one. The coordinator answers each with a
 * `handover` record. */
#pragma once

#include "store/rundir.h"

/* Stores the flags as run k's next handover. Returns its number, or 0. */
uint32_t handovers_add(const struct rundir *rundir, uint32_t run_number, const struct strvec *flags,
                       struct error *err);
/* Appends the flags of one. False if it is not there. */
bool handovers_read(const struct rundir *rundir, uint32_t run_number, uint32_t number,
                    struct strvec *flags);
