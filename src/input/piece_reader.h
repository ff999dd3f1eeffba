/* piece_reader: reads the content of pieces, and checks that it is what was cut.
 *
 * A piece of a packed file comes from the spool if it is there. Otherwise the file is unpacked up
 * to it, going on from the last piece where that came earlier: read them in order. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "model/piece.h"

struct piece_reader;

struct piece_reader *piece_reader_new(const char *spool_dir);
void piece_reader_free(struct piece_reader **reader); /* for AUTO; accepts NULL */

/* Borrows the piece until the next call. Errors, here and below, give the cause without the file's
 * name. Their code is ESTALE if the content has changed. */
bool piece_reader_begin(struct piece_reader *reader, const char *input, const struct piece *piece,
                        struct error *err);
/* Returns a length, 0 once all is read and checked, or -1. */
ssize_t piece_reader_read(struct piece_reader *reader, char *buffer, size_t size,
                          struct error *err);
