/* cutter: finds the pieces of a file, packed or not, in one pass.
 *
 * No record is cut, so a piece is larger than a size in bytes only if it has one record. A file
 * with no record is one piece. Memory does not grow with the file, only with a record that may
 * still move to the next piece. */
#pragma once

#include "base/error.h"
#include "model/piece.h"

struct piece_spool;

enum { CUTTER_MAX_PIECES = 20000000 };

struct cut {
    struct piece *pieces;
    size_t count;
};

struct cutter_options {
    struct piece_size size;
    const char *columns;       /* --table-columns, or NULL */
    struct piece_spool *spool; /* or NULL: is shown the content of a packed file's pieces */
};

/* Fills the zeroed cut, whose pieces the caller frees in either case. An error gives the cause
 * without the file's name. */
bool cutter_cut(const char *path, const struct cutter_options *options, struct cut *cut,
                struct error *err);
