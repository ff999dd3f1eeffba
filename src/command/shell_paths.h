/* shell_paths: the words and parts of words in a command that may be paths. Scripts for a shell are
 * read as that shell would, with the variables of snug's own environment filled in. */
#pragma once

#include "command/shell.h"

enum path_use {
    PATH_READ,
    PATH_PROGRAM,
    PATH_SOURCED,
    PATH_GLOB,
    PATH_PYTHON_DIR,  /* it is put on PYTHONPATH */
    PATH_PYTHON_CODE, /* no path, but code that may import some */
    PATH_WRITE,
    PATH_APPEND,
};

struct shell_paths {
    struct shell_path {
        struct shell_text text; /* empty where only the running shell knows what it appends to */
        enum path_use use;
    } * items;
    size_t count;
    struct shell_text dir; /* while a script is read: that of its latest cd */
    bool of_file;          /* the script is a file of its own */
};

/* Both append to `paths`. The second is for a value that no shell reads. */
void shell_paths_of_command(struct shell_paths *paths, const struct shell_text *words,
                            size_t count);
void shell_paths_add(struct shell_paths *paths, const struct shell_text *text, enum path_use use);
/* For the text of a file. Of a word such as $HERE/lib.sh it takes what follows the unknown folder.
 * Messages are left out. */
void shell_paths_of_script(struct shell_paths *paths, const char *script);
void shell_paths_free(struct shell_paths *paths);
