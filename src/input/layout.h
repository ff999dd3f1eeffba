/* layout: finds a table's delimiter and header, by trying each delimiter on its first records. */
#pragma once

#include "base/csv.h"

struct layout_options {
    const char *columns; /* the names that the user gave, as A,B,C; or NULL */
    const char *flag;    /* the option that gives them, for messages; or NULL if there is none */
    char promised;       /* the delimiter of a program's output; '\0' for a user's table */
};

struct layout {
    struct strvec names; /* as written, so some may be empty or equal; none if the table is empty */
    uint32_t header_line; /* 0 if the names were given */
    uint32_t rows_after;  /* the last line above the rows */
    bool is_plain;        /* the header is plain words, as a row might be */
    bool is_spaced;       /* a space follows each delimiter of the header */
};

/* Takes a reader that has read nothing, sets its delimiter, and narrows it to the table.
 * Fails where it would have to guess. The caller frees layout->names. */
bool layout_find(struct csv *csv, const struct layout_options *options, struct layout *layout,
                 struct error *err);
