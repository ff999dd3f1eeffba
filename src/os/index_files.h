/* index_files: the files that programs read beside the one that they are given, as ref.fa.fai
 * beside ref.fa, or by a prefix, as hg38.1.bt2 for hg38. */
#pragma once

#include "base/str.h"

enum index_search {
    INDEX_ANY,       /* try every known suffix */
    INDEX_OF_FILE,   /* those that a file with this name usually has */
    INDEX_OF_PREFIX, /* those that need no file of the name itself */
};

/* Appends the paths of those that exist. */
void index_files_find(const char *name, enum index_search search, struct strvec *paths);
/* Whether the path is that of an existing file, plus a known suffix. */
bool index_files_is_beside_its_file(const char *path);
