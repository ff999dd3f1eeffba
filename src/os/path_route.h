/* path_route: the symbolic links and folders by which a path reaches its file. It tells whether one
 * of them was replaced for a while, which leaves no trace on the file itself. */
#pragma once

#include "base/arena.h"

/* Zeroed means that it was not taken. */
struct path_route {
    struct route_step *steps;
    size_t count;
};

/* Follows the path as far as it exists. The steps are allocated from the arena. */
struct path_route path_route_take(const char *path, struct arena *arena);
/* Whether the path may have led elsewhere at some time since `before` was taken. `was_touched`
 * says that the file has a new ctime, so that a `chmod -R` may explain those of its folders. */
bool path_route_was_changed(const struct path_route *before, const char *path, bool was_touched);
