/* export_dir: a folder that `snug export` copies into. Its file .snug-export lists the copies that
 * snug made, so that it replaces only those, and only while nobody has changed them. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct export_dir;

/* Creates nothing. Borrows both strings. */
struct export_dir *export_dir_open(const char *path, const char *campaign);
void export_dir_close(struct export_dir **dir); /* for AUTO */

/* What to copy: a file, or else what `write` puts into a descriptor, which has no size (-1). */
struct export_source {
    const char *path;
    bool (*write)(const struct export_source *source, int fd, struct error *err);
    void *context;
    struct stat st;
};

enum export_state { EXPORT_ABSENT, EXPORT_CURRENT, EXPORT_OLDER, EXPORT_FOREIGN };

/* What is at `name`, given the file that belongs there. */
enum export_state export_dir_look(const struct export_dir *dir, const char *name,
                                  const struct stat *source);
/* Puts a copy there, or a hard link if `link` is set and the source is a file, whole or not at all.
 */
bool export_dir_put(struct export_dir *dir, const char *name, const struct export_source *source,
                    bool link, struct error *err);
/* Appends the names of the campaign's earlier copies that are still there. */
void export_dir_list(const struct export_dir *dir, struct strvec *names);
