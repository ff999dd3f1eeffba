/* unpack: reads a file's content as a stream, through gzip, bzip2, xz or zstd where the file's
 * first bytes say so. Memory does not grow with the file. Joined streams, as from bgzip, pbzip2 or
 * cat, read as one. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct unpacker;

/* Errors, here and below, give the cause without the file's name: "its xz data is cut short".
 * NULL if the file cannot be read, or is packed in a way that is known but not read. */
struct unpacker *unpacker_open(const char *path, struct error *err);
/* Fills the buffer, unless the content ends first. Returns the length, 0 at the end, or -1. */
ssize_t unpacker_read(struct unpacker *unpacker, char *buffer, size_t size, struct error *err);
bool unpacker_is_packed(const struct unpacker *unpacker);
/* Passes over that many bytes of content, or all that is left. Only a packed file is read for it.
 */
bool unpacker_skip(struct unpacker *unpacker, int64_t length, struct error *err);
void unpacker_close(struct unpacker **unpacker); /* for AUTO; accepts NULL */

/* The name of the compression that these first bytes of a file show, or NULL. */
const char *unpack_format_name(const char *start, size_t length);
