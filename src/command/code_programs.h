/* code_programs: the programs that take code in their arguments or on their standard input, and
 * where among their arguments it is. */
#pragma once

#include "command/shell_reader.h"

enum code_language {
    CODE_SHELL,
    CODE_SED,
    CODE_SED_EXTENDED,
    CODE_FORMAT, /* printf's */
    CODE_PYTHON,
    CODE_PERL,
    CODE_RUBY,
    CODE_JULIA,
    CODE_PHP,
    CODE_LUA,
    CODE_LIKE_C, /* awk, R and JavaScript, as far as their strings go */
    CODE_JQ,
    CODE_SQL,
    CODE_MYSQL,
    CODE_GNUPLOT,
    CODE_MATLAB,
};

/* One use of such a program. */
struct code_call {
    const char *program;
    enum code_language language;
    struct shell_text code; /* what its arguments give, as one text */
    size_t word_count;      /* of the words that it has read, its name included */
    bool joins_words;       /* the code is its last words, with spaces between them */
    bool reads_code;        /* from its standard input */
    bool passes_input;      /* that goes to the command that the code starts */
};

/* Whether the first word names such a program. Some names, such as `watch`, are common as mere
 * arguments, and count only if `is_run`. The caller frees the call in either case. */
bool code_call_read(struct code_call *call, const struct shell_word *words, size_t count,
                    bool is_run);
void code_call_free(struct code_call *call); /* for AUTO */
