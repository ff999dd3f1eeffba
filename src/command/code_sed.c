#include "command/code_sed.h"

#define WITH_ENV "add --env 'VAR={}' and write "
#define FOR_PATTERN                                                                                \
    WITH_ENV "perl -pe 's/\\Q$ENV{VAR}\\E/new/'; if the value is a pattern, write \"$VAR\""
#define FOR_REPLACEMENT WITH_ENV "perl -pe 's/old/$ENV{VAR}/'"

struct dialect {
    struct code_place pattern, replacement;
};

#define PATTERN "a pattern in the script for", FOR_PATTERN, .is_pattern = true
#define REPLACEMENT "a replacement in the script for", FOR_REPLACEMENT

static const struct dialect basic = {{"sed", PATTERN, .unsafe = "\\\n*[", "^", "$"},
                                     {"sed", REPLACEMENT, .unsafe = "\\\n&"}};
static const struct dialect extended = {{"sed", PATTERN, .unsafe = "\\\n*[^$+?(){|"},
                                        {"sed", REPLACEMENT, .unsafe = "\\\n&"}};
static const struct dialect perl = {{"perl", PATTERN, .unsafe = "\\*[^$+?(){|@"},
                                    {"perl", REPLACEMENT, .unsafe = "\\$@"}};

static const struct code_place in_commands = {"sed", "the script for", FOR_REPLACEMENT,
                                              .unsafe = "\n;", .takes_code = true};
static const struct code_place in_text = {"sed", "the text to insert in the script for",
                                          WITH_ENV "perl -pe 'print \"$ENV{VAR}\\n\" if $. == 1'",
                                          .unsafe = "\\\n"};
static const struct code_place in_line = {"sed", "the script for", "remove it from the value",
                                          .unsafe = "\n"};

struct sed_reader {
    struct shell_holes *holes;
    const struct dialect *dialect;
    const shell_unit *at, *end;
};

static bool at_one_of(const struct sed_reader *r, const char *set)
{
    return r->at<r->end && * r->at> 0 && *r->at < SHELL_EXPANSION && strchr(set, *r->at);
}

static bool accept(struct sed_reader *r, const char *set)
{
    bool found = at_one_of(r, set);
    r->at += found;
    return found;
}

/* After the "[" of a pattern. A value there is the characters to choose from. */
static void skip_brackets(struct sed_reader *r)
{
    accept(r, "^");
    accept(r, "]");
    while (r->at < r->end && !accept(r, "]")) {
        bool opens_class = *r->at++ == '[' && accept(r, ":.=");
        while (opens_class && r->at < r->end && *r->at++ != ']') {
        }
    }
}

/* Reads up to the delimiter, and past it. */
static void read_part(struct sed_reader *r, struct code_place place, shell_unit delimiter)
{
    place.end = delimiter > 0 && delimiter < SHELL_EXPANSION ? (char)delimiter : '\0';
    while (r->at < r->end) {
        shell_unit unit = *r->at++;
        if (unit == delimiter)
            return;
        if (unit == '\\' && r->dialect == &perl && accept(r, "Q")) { /* what follows is text */
            place.unsafe = perl.replacement.unsafe;
            place.is_pattern = false;
        } else if (unit == '\\' && r->at != r->end && *r->at > 0) {
            r->at++;
        } else if (unit == '[' && place.is_pattern) {
            skip_brackets(r);
        } else {
            shell_holes_add_place(r->holes, unit, place);
        }
    }
}

static shell_unit read_delimiter(struct sed_reader *r)
{
    return r->at < r->end ? *r->at++ : '/';
}

static void read_substitution(struct sed_reader *r)
{
    shell_unit delimiter = read_delimiter(r);
    read_part(r, r->dialect->pattern, delimiter);
    read_part(r, r->dialect->replacement, delimiter);
}

static void read_transliteration(struct sed_reader *r)
{
    shell_unit delimiter = read_delimiter(r);
    struct code_place letters = r->dialect->replacement;
    letters.unsafe = "\\\n";
    read_part(r, letters, delimiter);
    read_part(r, letters, delimiter);
}

/* Reads an address, a command, or a character that matters to neither. */
static void read_piece(struct sed_reader *r)
{
    if (accept(r, "/")) {
        read_part(r, r->dialect->pattern, '/');
    } else if (accept(r, "\\")) {
        read_part(r, r->dialect->pattern, read_delimiter(r));
    } else if (accept(r, "s")) {
        read_substitution(r);
        while (accept(r, "gpiImMe0123456789")) {
        }
    } else if (accept(r, "y")) {
        read_transliteration(r);
    } else if (accept(r, "aic")) {
        read_part(r, in_text, '\n');
    } else if (accept(r, "rRwWe#")) {
        read_part(r, in_line, '\n');
    } else if (accept(r, ":btT")) {
        while (r->at < r->end && !at_one_of(r, ";\n}"))
            r->at++;
    } else {
        shell_holes_add_place(r->holes, *r->at++, in_commands);
    }
}

void code_sed_mark(struct shell_holes *holes, const struct shell_text *script, bool is_extended)
{
    struct sed_reader r = {holes, is_extended ? &extended : &basic, script->units,
                           script->units + script->count};
    while (r.at < r.end)
        read_piece(&r);
}

size_t code_sed_mark_perl(struct shell_holes *holes, const struct shell_text *code, size_t at)
{
    struct sed_reader r = {holes, &perl, code->units + at, code->units + code->count};
    read_substitution(&r);
    return (size_t)(r.at - code->units) - 1;
}
