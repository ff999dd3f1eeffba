/* piece_spool: the pieces of packed inputs, each in a file of its own, DIR/NAME/pieces/HASH.zst.
 *
 * A packed file cannot be read from the middle, so without these each task would unpack all that
 * comes before its piece. They are derived: a missing one costs only that time. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "model/piece.h"

struct piece_spool;

struct piece_spool *piece_spool_new(const char *dir); /* creates nothing */
void piece_spool_free(struct piece_spool *spool);     /* accepts NULL */
const char *piece_spool_dir(const struct piece_spool *spool);

/* These take the pieces as they are cut, to save a second pass. Until piece_spool_provide they are
 * in a file without a name, so a run that is refused leaves nothing. A failure only loses them. */
void piece_spool_add(struct piece_spool *spool, const char *bytes, size_t length);
void piece_spool_end_piece(struct piece_spool *spool, uint64_t hash);

/* Makes sure that the piece's file is there. Ask for an input's pieces in order. */
bool piece_spool_provide(struct piece_spool *spool, const char *input, const struct piece *piece,
                         struct error *err);
void piece_spool_end_providing(struct piece_spool *spool); /* lets go of the rest */

/* Removes each file that `is_needed` does not want, and then the directory if it is empty. */
void piece_spool_prune(const struct piece_spool *spool,
                       bool (*is_needed)(void *context, uint64_t hash), void *context);
