#include "os/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "os/file.h"
#include "os/proc.h"

static void add_descriptor(struct open_files *files, const char *link)
{
    char path[PATH_MAX] = "";
    struct statx file;
    struct stat opened; /* the link's permissions show how it was opened */
    unsigned wanted = STATX_TYPE | STATX_INO | STATX_BLOCKS | STATX_CTIME | STATX_BTIME;
    if (readlink(link, path, sizeof path - 1) < 0 || *path != '/' ||
        statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, wanted, &file) != 0 || !S_ISREG(file.stx_mode) ||
        lstat(link, &opened) != 0)
        return;
    struct statx_timestamp made = file.stx_mask & STATX_BTIME ? file.stx_btime : file.stx_ctime;
    *ARRAY_PUSH(files->items, files->count) = (struct open_file){
        .device = makedev(file.stx_dev_major, file.stx_dev_minor),
        .inode = file.stx_ino,
        .path = str_dup(path),
        .writable = opened.st_mode & S_IWUSR,
        .bytes = (int64_t)file.stx_blocks * S_BLKSIZE,
        .made_s = (double)made.tv_sec + made.tv_nsec / 1e9,
    };
}

void open_files_add_descriptor(struct open_files *files, pid_t pid, int fd)
{
    AUTO(str_free) char *link = str_printf("/proc/%d/fd/%d", pid, fd);
    add_descriptor(files, link);
}

void open_files_add_open(struct open_files *files, pid_t pid)
{
    AUTO(pids_free) struct pids fds = proc_fds(pid);
    for (size_t i = 0; i < fds.count; i++)
        open_files_add_descriptor(files, pid, fds.items[i]);
}

/* Reads "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". False for any other line. */
static bool parse_mapping(char *line, struct open_file *mapping)
{
    char modes[5];
    unsigned major, minor;
    unsigned long long inode;
    int path_at = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
    if (sscanf(line, "%*x-%*x %4s %*x %x:%x %llu %n", modes, &major, &minor, &inode, &path_at) != 4)
        return false;
    *mapping = (struct open_file){.device = makedev(major, minor),
                                  .inode = inode,
                                  .path = str_trim(line + path_at),
                                  .writable = modes[1] == 'w' && modes[3] == 's'};
    return true;
}

void open_files_add_mapped(struct open_files *files, pid_t pid, bool with_bytes)
{
    AUTO(str_free) char *path = str_printf("/proc/%d/%s", pid, with_bytes ? "smaps" : "maps");
    AUTO(stream_close) FILE *list = fopen(path, "re");
    AUTO(str_free) char *line = NULL;
    struct open_file parsed, *current = NULL;
    for (size_t size = 0; list && getline(&line, &size, list) > 0;) {
        if (parse_mapping(line, &parsed)) {
            current = parsed.inode ? ARRAY_PUSH(files->items, files->count) : NULL;
            if (current) {
                *current = parsed;
                current->path = str_dup(parsed.path);
            }
        } else if (current) {
            int64_t copied = proc_field(line, "Anonymous", 0); /* no longer the file's pages */
            current->bytes += proc_field(line, "Rss", 0) - copied;
            current->share_bytes =
                MAX(current->share_bytes + proc_field(line, "Pss", 0) - copied, 0);
        }
    }
}

void open_files_free(struct open_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (struct open_files){0};
}

/* By inode, since a process in a container knows the file by another path. */
static bool is_written(const struct open_files *files, const struct stat *st, const char *name)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct open_file *file = &files->items[i];
        if (file->writable && file->inode == st->st_ino &&
            (file->device == st->st_dev || str_equal(path_base(file->path), name)))
            return true;
    }
    return false;
}

static char *find_written_at(const struct open_files *files, const char *path, const char *name)
{
    struct stat st;
    if (lstat(path, &st) != 0)
        return NULL;
    if (!S_ISDIR(st.st_mode))
        return is_written(files, &st, name) ? str_dup(name) : NULL;
    AUTO(str_free) char *below = open_files_find_written(files, path);
    return below ? path_join(name, below) : NULL;
}

char *open_files_find_written(const struct open_files *files, const char *dir)
{
    AUTO(dir_close) DIR *entries = opendir(dir);
    char *found = NULL;
    for (const struct dirent *entry; !found && (entry = dir_next(entries));) {
        AUTO(str_free) char *path = path_join(dir, entry->d_name);
        found = find_written_at(files, path, entry->d_name);
    }
    return found;
}
