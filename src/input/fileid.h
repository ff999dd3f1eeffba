/* fileid: the one name by which a file is known, however its path was spelled. */
#pragma once

#include "base/str.h"

/* The working directory, without a final slash. */
struct fileid_base {
    char *real;
    char *logical; /* the shell's spelling of it, through links; or NULL */
};

struct fileid_base fileid_base_here(void);
void fileid_base_free(struct fileid_base *base);

/* Without "." and doubled or final slashes, and without "dir/.." unless dir is a link. */
char *fileid_normalise(const char *path);
/* The id of a normalised path: the path itself, or its end if it leads beneath `base`. */
const char *fileid_of(const struct fileid_base *base, const char *path);
