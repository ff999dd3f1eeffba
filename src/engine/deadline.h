/* deadline: inside the user's own batch job, holds back a task that the job's end would probably
 * cut off, so that it starts in the next job instead of being wasted in this one. */
#pragma once

#include "engine/agenda.h"
#include "policy/admit.h"

struct deadline {
    double ends_s;   /* on the monotonic clock; 0: there is none */
    double length_s; /* of the whole job */
    double usable_s; /* the most of that which a task can count on in a later job */
    struct durations durations;
    size_t started, held_back;
    bool told_too_long;
};

void deadline_open(struct deadline *deadline, const struct session *session);
void deadline_learn(struct deadline *deadline, const struct history *history);
/* A task that no job of this length could hold is let through, with a notice. */
bool deadline_allows(struct deadline *deadline, struct session *session, const struct due *due);
int64_t deadline_left_s(const struct deadline *deadline); /* INT64_MAX: there is none */
/* Tells the user of what was held back. */
void deadline_close(struct deadline *deadline, struct session *session);
