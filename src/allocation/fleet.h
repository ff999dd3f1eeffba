/* fleet: all the jobs that a coordinator follows. It reads their journals, and asks the scheduler
 * about all of them at once, seldom. It holds nothing that the journals lack, so the next run can
 * take the jobs over. */
#pragma once

#include "allocation/array.h"

struct fleet;

struct fleet *fleet_open(const struct fleet_setup *setup, double now_s);
void fleet_close(struct fleet *fleet); /* open jobs go on without us */

/* Follows a recorded job. Those of one submission must be added together. */
void fleet_add(struct fleet *fleet, const struct job *job, void *owner);
/* Stops following its jobs, of which the listener hears no more. */
void fleet_remove(struct fleet *fleet, const struct submission *submission);
/* Tells the listener of all that has happened since the last step. */
void fleet_step(struct fleet *fleet, double now_s);
/* Revokes the jobs that have not begun, and with `cancelled` ends the others too. */
void fleet_withdraw(struct fleet *fleet, bool cancelled);
/* Revokes one job. False if it has begun. It can then do nothing, so the scheduler is told of many
 * such jobs together, and seldom, by the second. */
bool fleet_withdraw_job(struct fleet *fleet, const struct job *job, const char *why);
void fleet_cancel_withdrawn(struct fleet *fleet, bool at_once);

/* The submit command's answer left it in doubt whether the array exists. Takes the error, with
 * which the session fails if many arrays in a row are lost. */
void fleet_note_unconfirmed(struct fleet *fleet, struct job_array *array, struct error *said);
bool fleet_has_unconfirmed(const struct fleet *fleet);

struct job_array *fleet_find(const struct fleet *fleet, const struct submission *submission);
struct refusals *fleet_refusals(const struct fleet *fleet);
const struct poll_times *fleet_times(const struct fleet *fleet);
size_t fleet_open_count(const struct fleet *fleet); /* of the scheduler's jobs */

/* For a job that is to start after all present ones: their arrays' ids. False until a listing since
 * `since_s` has shown that they can start, and while any id is unknown. */
bool fleet_dependencies(struct fleet *fleet, double since_s, struct strvec *ids);
