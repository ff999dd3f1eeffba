/* sequence: counts the records and residues of FASTA or FASTQ text. A zeroed struct is ready. */
#pragma once

#include "base/alloc.h"

struct sequence_counts {
    int64_t records, residues;
    int64_t unscored; /* residues of this FASTQ record whose quality is still to come */
    uint8_t state, line_role;
    bool in_line;
};

/* Takes a line, or a piece of one, without its line end. */
void sequence_add(struct sequence_counts *sequence, const char *text, size_t length,
                  bool ends_line);
bool sequence_is_broken(const struct sequence_counts *sequence); /* whatever may follow */
/* At the end of the text: why the counts cannot be trusted, or NULL. */
const char *sequence_problem(const struct sequence_counts *sequence);
