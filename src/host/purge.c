#include "host/purge.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

/* Each level takes a descriptor. What lies deeper is moved to the top, for the next pass. */
enum { MAX_DEPTH = 6 };

struct pass {
    int top;
    unsigned moved; /* in all passes */
};

/* Returns whether it is a directory with something in it. A mount point fails with EBUSY. */
static bool remove_unless_filled(int parent, const char *name)
{
    return unlinkat(parent, name, 0) != 0 && errno != ENOENT &&
           unlinkat(parent, name, AT_REMOVEDIR) != 0 && (errno == ENOTEMPTY || errno == EEXIST);
}

static void move_to_top(struct pass *pass, int parent, const char *name)
{
    AUTO(str_free) char *unique = file_temp_name(".");
    pass->moved += renameat(parent, name, pass->top, unique) == 0;
}

static void remove_entry(struct pass *pass, int parent, const char *name, int depth)
{
    if (!remove_unless_filled(parent, name))
        return;
    fchmodat(parent, name, S_IRWXU, 0);
    if (depth == MAX_DEPTH) {
        move_to_top(pass, parent, name);
        return;
    }
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        fd_close(&fd);
        return;
    }
    if (!depth)
        pass->top = fd;
    for (struct dirent *entry; (entry = readdir(dir));)
        if (!str_equal(entry->d_name, ".") && !str_equal(entry->d_name, ".."))
            remove_entry(pass, fd, entry->d_name, depth + 1);
    closedir(dir);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void purge(const char *path)
{
    struct pass pass = {.top = -1};
    unsigned moved;
    do {
        moved = pass.moved;
        remove_entry(&pass, AT_FDCWD, path, 0);
    } while (pass.moved != moved);
}
