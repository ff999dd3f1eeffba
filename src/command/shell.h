/* shell: finds how a shell will read each hole in a command, so that a value put there is data.
 *
 * In a script that snug passes to a shell, a hole becomes a reference to a variable. Were its
 * quoting misjudged, the value might be split, but it could not run. Where that script hands a
 * word to a second shell (sh -c, eval, trap), the variable holds the value quoted for that one. */
#pragma once

#include "command/code_place.h"

/* A byte, a hole (negative), or one of the marks below. */
typedef int32_t shell_unit;
enum { SHELL_EXPANSION = 256, SHELL_ESCAPE }; /* text that is known only to the running shell */
#define SHELL_HOLE(index) (-1 - (shell_unit)(index))
#define SHELL_HOLE_INDEX(unit) ((size_t)(-1 - (unit)))

struct shell_text {
    shell_unit *units;
    size_t count;
};

void shell_text_add(struct shell_text *text, shell_unit unit);
void shell_text_puts(struct shell_text *text, const char *bytes);
/* The bytes, with `?` for everything else. The caller frees them. */
char *shell_text_outline(const struct shell_text *text);
bool shell_text_has_hole(const struct shell_text *text);
void shell_text_free(struct shell_text *text);

enum shell_quoting {
    SHELL_BARE,
    SHELL_SINGLE,
    SHELL_DOUBLE,
    SHELL_DOLLAR_SINGLE,
    SHELL_BARE_BACKSLASH, /* straight after a backslash */
    SHELL_DOUBLE_BACKSLASH,
    SHELL_OPERAND, /* in ${x:-...} */
    SHELL_COMMENT,
};

enum { SHELL_MAX_LEVELS = 4, SHELL_MAX_PLACES = 4 };

struct shell_refusal {
    const char *place, *hint; /* "in arithmetic", and what to write instead */
};

/* Zeroed until a shell is found to read it. */
struct shell_hole {
    uint8_t quoting[SHELL_MAX_LEVELS]; /* enum shell_quoting for each shell, outermost first */
    uint8_t levels;
    const struct shell_refusal *refusal; /* it cannot be data where it stands */
    bool is_program; /* it is the whole name of a command that the outermost shell runs */
    /* In other programs' code, the outermost first. See inline_code.h. */
    struct code_place places[SHELL_MAX_PLACES];
    uint8_t place_count;
};

/* Judges the holes of a command that is executed directly, and returns them for the caller to free.
 * Sets is_script[i] for each word that is the script of a shell. */
struct shell_hole *shell_read_command(const struct shell_text *words, size_t count,
                                      size_t hole_count, bool *is_script);

/* Whether `export -f` has left a function of that name, which is how clusters provide `module`. */
bool shell_has_function(const char *name);

/* Appends what replaces the hole in the outermost script. */
void shell_add_reference(struct strbuf *out, const struct shell_hole *hole, const char *variable);
/* Appends the word that is assigned to that variable. */
void shell_add_value(struct strbuf *out, const struct shell_hole *hole, const char *value);
