/* room: looks at the file systems that tasks are likely to write to. */
#pragma once

#include "model/evidence.h"
#include "model/spec.h"

/* Fills in the evidence of storage. `named` is a path from a message, or NULL, and is borrowed by
 * the evidence. With `thorough` the run directory, which is ours to write to, is tried too. */
void room_look(const struct spec *spec, const char *named, bool thorough,
               struct evidence *evidence);
