/* own_program: the binary that this process runs, and what it needs to run on another system.
 *
 * In a container image with another C library, or none, snug is started through a copy of its own
 * dynamic loader, with copies of its libraries. /proc/self/exe is then that loader. */
#pragma once

#include "base/error.h"

/* A path that reads this very binary, even after an installed one was replaced. */
const char *own_program_path(void);
/* Appends the first words for running /proc/self/exe as snug again: `name`, and the loader's. */
void own_program_add_words(struct strvec *argv, const char *name);

/* Where the copies for a program are: PROGRAM.libs. The caller frees it. */
char *own_program_library_folder(const char *program);
/* Has iconv use the copies of its modules, if this process runs from such copies. Call it first. */
void own_program_find_converters(void);
/* Makes a folder with copies of our loader and libraries, whole or not at all, unless it exists. */
bool own_program_copy_libraries(const char *folder, struct error *err);
/* The file name of our loader; NULL if snug is linked statically. */
const char *own_program_loader(void);
/* Copies a program into a folder, unless it is there. */
bool own_program_copy_helper(const char *path, const char *folder, const char *name,
                             struct error *err);

enum linkage { LINKAGE_NOT_BINARY, LINKAGE_STATIC, LINKAGE_DYNAMIC };

enum linkage own_program_linkage_of(const char *path);
