/* event_defaults: fills in what model/event.h lets the writer of a task's record leave out. */
#pragma once

#include "model/event.h"

/* `history` is the task's, or NULL. `origin` is the journal that will hold the record. */
void event_defaults_fill(struct event *event, const struct history *history,
                         const struct origin *origin);
/* An end that corrects an earlier end of the same attempt keeps that one's start and streams. */
void event_defaults_correct(struct end *end, const struct end *earlier);
