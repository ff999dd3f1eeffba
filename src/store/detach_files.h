/* detach_files: how one coordinator of a detached run leaves the run to the next. Only the binary
 * that wrote these files in jobs/ reads them, and none is ever changed. F is the run that detached.
 *
 *     F.tasks        every task
 *     K.orders       what is left to do with each, as run K left
 *     F.0/N.offer    the Nth call for a coordinator, with the K whose orders hold
 *     F.0/N.taken    made by the one job that answers it
 *
 * Taking an offer only spares the other jobs the work of trying. Claiming the next journal is what
 * keeps two coordinators apart. */
#pragma once

#include "store/ledger.h"

/* Call it before any job looks for an offer, since NFS would remember that the folder is missing.
 */
bool detach_files_begin(const struct rundir *rundir, uint32_t first_run, struct error *err);

bool detach_files_write_tasks(const struct rundir *rundir, uint32_t first_run,
                              const struct tasklist *tasks, struct error *err);
/* Adds them to a list that has only its columns. */
bool detach_files_read_tasks(const struct rundir *rundir, uint32_t first_run,
                             struct tasklist *tasks, struct error *err);

/* One byte for each task. The caller frees what is read, which is NULL on failure. */
bool detach_files_write_orders(const struct rundir *rundir, uint32_t run_number,
                               const uint8_t *orders, size_t count, struct error *err);
uint8_t *detach_files_read_orders(const struct rundir *rundir, uint32_t run_number, size_t count,
                                  struct error *err);

bool detach_files_offer(const struct rundir *rundir, uint32_t first_run, uint32_t orders_run,
                        struct error *err);
/* Tries to take the newest offer, if it came after the first *seen, which it advances. Returns
 * whether it did. *orders_run is that offer's, taken or not; it is 0 if there is none. */
bool detach_files_take(const struct rundir *rundir, uint32_t first_run, uint32_t *seen,
                       uint32_t *orders_run);

/* The last coordinator of the detached run that run `run_number` is part of, if the campaign has
 * ended with it; else NULL. A backstop that is still open then starts the later stages. */
const struct writer *detach_files_final_run(const struct ledger *ledger, uint32_t run_number);
