#include "model/interpreter.h"

#include <string.h>

#include "base/alloc.h"
#include "base/str.h"

static const struct interpreter interpreters[] = {
    {"python", "c", "WX", true}, {"pypy", "c", "WX", true},  {"perl", "eE", "I", true},
    {"ruby", "e", "Ir", true},   {"node", "ep", "r", true},  {"julia", "eE", "tp", true},
    {"Rscript", "e", "", true},  {"R", "e", "", false},      {"awk", "", "vF", false},
    {"gawk", "", "vF", false},   {"mawk", "", "vFW", false}, {"bioawk", "", "vFc", false},
    {"java", "", "p", true},     {"php", "r", "d", true},    {"lua", "e", "l", true},
    {"tclsh", "", "", true},     {"sh", "c", "o", true},     {"bash", "c", "oO", true},
    {"dash", "c", "o", true},    {"zsh", "c", "o", true},    {"ksh", "c", "o", true},
};

const struct interpreter *interpreter_find(const char *program)
{
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++) {
        if (!str_starts(program, interpreters[i].name))
            continue;
        const char *version = program + strlen(interpreters[i].name);
        if (!version[strspn(version, "0123456789.")])
            return &interpreters[i];
    }
    return NULL;
}
