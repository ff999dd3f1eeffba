/* cluster: the back end that has Slurm or PBS make the attempts.
 *
 * The controller turns the agenda's tasks into arrays of jobs, follows them through their
 * journals, and asks the scheduler mainly about those that fall silent. It holds nothing that the
 * journals lack, so losing it cancels nothing, and the next runner adopts its jobs. */
#pragma once

#include "engine/session.h"

/* What each job asks for beyond its task; zero unless the campaign runs on a cluster. */
struct reserve cluster_reserve(const struct spec *spec);
/* Refuses cluster settings that cannot work. It asks no scheduler. */
bool cluster_check(const struct plan *plan, struct error *err);
/* Appends the submit command and job script of each array that the plan needs as it stands.
 * It asks no scheduler. */
bool cluster_preview(const struct plan *plan, struct strbuf *out, struct error *err);

/* A backend_run. With --detach it stops as STOPPED_DETACHED once a job is queued to go on. */
void cluster_run(struct session *session);

/* Revokes the campaign's jobs that have not begun, asks the others to cancel, and has the
 * scheduler end them all. Needs no claim. */
bool cluster_cancel(struct ledger *ledger, struct error *err);
/* How late a node's writes may show in this directory: 0 on a local file system. */
double cluster_file_lag_s(const char *dir);
/* Once no job is open: takes off the queue those that were revoked while the scheduler did not
 * answer. Returns how many submissions that was. */
size_t cluster_clear_revoked(const struct ledger *ledger);
