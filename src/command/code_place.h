/* code_place: where a hole stands in another program's code, and which values are mere text there.
 */
#pragma once

#include "base/str.h"

/* The strings are static. */
struct code_place {
    const char *program; /* NULL for no place */
    const char *name;    /* "a string in the code for", to go before the program */
    const char *advice;  /* what works instead; {} stands for the placeholder */
    /* The characters that are not text: anywhere in a value, at its start, and at its end. */
    const char *unsafe, *unsafe_first, *unsafe_last;
    char only_after;     /* if it is not 0, all that comes before this character is text */
    char end;            /* the quote or delimiter that would end the place, or 0 */
    bool is_triple;      /* only three in a row would */
    bool expands_braces; /* as in {a,b} */
    bool is_pattern;     /* a dot needs a backslash */
    bool takes_code; /* a value is meant as code, such as a number, unless it is a file's name */
};

/* The first character of the value that would not be taken for text, or NULL. */
const char *code_place_find_unsafe(const struct code_place *place, const char *value, bool is_path);
/* Words for an error about that character. `name` is the placeholder's. The caller frees them. */
char *code_place_explain(const struct code_place *place, const char *name, const char *value,
                         const char *unsafe);
