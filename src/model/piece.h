/* piece: a run of whole records of an input file, as --chunk cuts it. */
#pragma once

#include "base/arena.h"
#include "base/str.h"

/* The most that a piece holds. One of the two is set; with neither, nothing is cut. */
struct piece_size {
    int64_t records, bytes;
};

/* Its content is the file's first header_bytes, then `length` bytes from `offset`. All three count
 * unpacked bytes. */
struct piece {
    int64_t header_bytes, offset, length;
    int64_t records, lines;
    int64_t residues; /* -1 unless it is FASTA or FASTQ */
    uint64_t hash;    /* of the content; never 0 or PIECE_UNREAD */
    struct piece_size cut_by;
    uint32_t number; /* from 1 */
    bool is_packed;  /* so it cannot be read without all that comes before it */
};

/* The hash in the stamp of an attempt that did not find its piece. Any piece differs from that. */
enum { PIECE_UNREAD = 1 };

static inline bool piece_size_is_set(struct piece_size size)
{
    return size.records || size.bytes;
}

static inline int64_t piece_bytes(const struct piece *piece)
{
    return piece->header_bytes + piece->length;
}

bool piece_equal(const struct piece *a, const struct piece *b); /* either may be NULL */
const struct piece *piece_copy(const struct piece *piece,
                               struct arena *arena); /* NULL stays NULL */
/* The input's base name without the suffix of its compression. The caller frees it. */
char *piece_unpacked_name(const char *input);
/* "reads.000002.fq", of "data/reads.fq.gz". The caller frees it. */
char *piece_file_name(const char *input, const struct piece *piece);
/* Where input/piece_spool.h keeps the piece with this hash. The caller frees it. */
char *piece_path_in_spool(const char *dir, uint64_t hash);
