/* interpreter: the programs that run code or a script that their arguments give. */
#pragma once

#include <stdbool.h>

struct interpreter {
    const char *name;        /* without a version: python stands for python3.12 too */
    const char *code_flags;  /* letters of the flags that code follows */
    const char *value_flags; /* letters of the flags that something else follows */
    bool takes_script;       /* the first operand is a script's path. For awk it is the code */
};

/* The interpreter that a program's base name means, or NULL. */
const struct interpreter *interpreter_find(const char *program);
