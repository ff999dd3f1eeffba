/* environment_cache: completes tasks' environments. Most differ from the last only in SNUG_ID, and
 * to make one anew costs as much as all else that snug does for a small task. */
#pragma once

#include "command/environment.h"
#include "command/runtimes.h"

struct environment_cache;

struct environment_cache *environment_cache_new(const struct surroundings *around); /* borrows */
void environment_cache_free(struct environment_cache *cache); /* accepts NULL */

/* As environment_list, of `env` with what runtimes_tell adds to it. Call it from any thread. */
void environment_cache_list(struct environment_cache *cache, const struct pairs *env,
                            const struct runtime_limits *limits, struct strvec *changes);
