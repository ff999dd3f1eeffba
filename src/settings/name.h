/* name: a campaign's name, which is also that of its directory and its tables. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

bool name_check(const char *name, struct error *err);
/* The base name of the program (of an interpreter's script), and a short hash of the command.
 * Run directories are found by it, so it must never change. The caller frees it. */
char *name_default(const struct spec *spec);
