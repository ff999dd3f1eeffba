/* opening: puts on record what a plan decided before anything starts, so that the tables say why
 * a task does not run, and a run that is killed goes on the same way. */
#pragma once

#include "engine/session.h"

/* Records redone, resumed, infeasible and waiting tasks. A failure stops the session. */
void opening_record(struct session *session);
