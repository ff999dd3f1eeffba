/* lines: the checksummed JSON Lines that journals and task lists are made of. */
#pragma once

#include "store/codec.h"

/* Appends one whole line: the kind, the value's members, the checksum and the newline. */
void line_add(struct strbuf *out, const char *kind, const struct codec *codec, const void *value);

struct line {
    char *text; /* the JSON object, to overwrite at will; lasts until the next line is read */
    size_t length;
    int64_t offset;
    bool damaged; /* whole records found within it follow, as lines of their own */
};

bool line_is(const struct line *line, const char *kind);
/* Appends a line that was read and then altered, with a new checksum. */
void line_add_again(struct strbuf *out, const struct line *line);

/* Set `fd`, and `offset` and `number` to go on from an earlier reading. */
struct lines {
    int fd;
    int64_t offset; /* of the first line not yet returned */
    size_t number;  /* of the last line returned, from 1 */
    int error;      /* errno, if reading ended for a failure */
    struct strbuf buffer;
    size_t taken;                /* of the buffer */
    size_t salvage, salvage_end; /* what is left to search of a damaged line */
};

/* False at the end, where a line without its newline is left for a later reading. */
bool lines_next(struct lines *lines, struct line *line);
/* Goes to another place or file, keeping the buffer's memory, and what it holds of that place. */
void lines_seek(struct lines *lines, int fd, int64_t offset);
void lines_free(struct lines *lines); /* does not close the descriptor */
