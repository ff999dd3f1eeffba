/* mapping: a whole file as text, in bounded memory. A small file is read. A large one is mapped, so
 * it is only page cache, which the kernel takes back when memory is short.
 *
 * A mapped file that shrinks or vanishes under its reader raises SIGBUS. Map only files that nobody
 * rewrites, and map a copy of any other. */
#pragma once

#include "base/str.h"

enum { MAPPING_MIN_BYTES = 1 << 20 }; /* smaller files are read */

struct mapping {
    const char *text; /* followed by a NUL; NULL while it is closed */
    size_t length;
    bool is_mapped;
    size_t released_bytes;
};

/* The descriptor is not kept, nor is its position used. False with errno: EFBIG past the limit. */
bool mapping_open(struct mapping *mapping, int fd, size_t limit_bytes);
/* Says that the text before `position` is not needed soon, so it need not stay resident. */
void mapping_release(struct mapping *mapping, const char *position);
void mapping_close(struct mapping *mapping); /* for AUTO; accepts a zeroed one */
