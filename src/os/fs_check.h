/* fs_check: whether a file system can hold a run directory. */
#pragma once

#include "base/error.h"

/* Fails, with the reason, where files cannot be appended to, created exclusively or renamed. With
 * `many_hosts` it also refuses an object store's mount, where those work on each host alone.
 * A known disk or network file system passes untried; any other gets a hidden folder for a moment,
 * in `dir` or its nearest ancestor. */
bool fs_check(const char *dir, bool many_hosts, struct error *err);
