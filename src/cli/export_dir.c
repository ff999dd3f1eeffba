#include "cli/export_dir.h"

#include <errno.h>
#include <unistd.h>

#include "base/map.h"
#include "os/safe_path.h"
#include "store/lines.h"

#define LIST_NAME ".snug-export"

/* A copy has its source's size and time, which is how both are known again. */
struct export_copy {
    const char *name, *campaign;
    int64_t size_bytes, mtime_ns;
    uint32_t earlier; /* the position of the record of that name before it, or MAP_MISSING */
};

static const struct codec_field fields[] = {
    FIELD(struct export_copy, "name", name, TEXT),
    FIELD(struct export_copy, "campaign", campaign, TEXT),
    FIELD(struct export_copy, "size", size_bytes, INT64),
    FIELD(struct export_copy, "mtime_ns", mtime_ns, INT64),
};
static const struct codec codec = CODEC(struct export_copy, fields, NULL);

struct export_dir {
    const char *path, *campaign;
    int fd, list_fd;
    struct export_copy *copies;
    size_t count;
    struct map first; /* a name's first record, whose `earlier` leads through the others */
    struct arena arena;
};

static void remember(struct export_dir *self, struct export_copy copy)
{
    uint32_t at = (uint32_t)self->count, first = map_add(&self->first, copy.name, at);
    copy.earlier = first == at ? MAP_MISSING : self->copies[first].earlier;
    *ARRAY_PUSH(self->copies, self->count) = copy;
    if (first != at)
        self->copies[first].earlier = at;
}

struct export_dir *export_dir_open(const char *path, const char *campaign)
{
    struct export_dir *self = xmalloc(sizeof *self);
    *self = (struct export_dir){path, campaign, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                .list_fd = -1};
    AUTO(fd_close) int fd = safe_file(self->fd, LIST_NAME, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    for (struct line line; fd >= 0 && lines_next(&lines, &line);) {
        struct export_copy copy = {0};
        if (!line.damaged &&
            codec_read(arena_dup(&self->arena, line.text), &codec, &copy, false, &self->arena) &&
            copy.name && str_equal(copy.campaign, campaign))
            remember(self, copy);
    }
    return self;
}

void export_dir_close(struct export_dir **self)
{
    fd_close(&(*self)->fd);
    fd_close(&(*self)->list_fd);
    free((*self)->copies);
    map_free(&(*self)->first);
    arena_free(&(*self)->arena);
    free(STEAL(*self));
}

static int64_t mtime_ns_of(const struct stat *st)
{
    return (int64_t)st->st_mtime * 1000000000 + st->st_mtim.tv_nsec;
}

enum export_state export_dir_look(const struct export_dir *self, const char *name,
                                  const struct stat *source)
{
    struct stat st;
    if (self->fd < 0 || fstatat(self->fd, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return self->fd < 0 || errno == ENOENT ? EXPORT_ABSENT : EXPORT_FOREIGN;
    if (file_is_same(&st, source))
        return EXPORT_CURRENT;
    for (uint32_t at = map_get(&self->first, name); at < self->count; at = self->copies[at].earlier)
        if (S_ISREG(st.st_mode) && self->copies[at].size_bytes == st.st_size &&
            self->copies[at].mtime_ns == mtime_ns_of(&st))
            return (source->st_size < 0 || st.st_size == source->st_size) &&
                           mtime_ns_of(&st) == mtime_ns_of(source)
                       ? EXPORT_CURRENT
                       : EXPORT_OLDER;
    return EXPORT_FOREIGN;
}

static bool copy_to(int dir, const char *name, const struct export_source *source,
                    struct error *err)
{
    struct stat st = source->st;
    AUTO(fd_close) int from = source->path ? open(source->path, O_RDONLY | O_CLOEXEC) : -1;
    if (source->path && (from < 0 || fstat(from, &st) != 0))
        return false;
    AUTO(fd_close) int to = safe_file(dir, name, O_WRONLY | O_CREAT | O_EXCL, st.st_mode & 0777);
    if (to < 0 || !(source->path ? fd_copy_all(from, to) : source->write(source, to, err)) ||
        !safe_sync(to))
        return false;
    futimens(to, (struct timespec[]){st.st_atim, st.st_mtim});
    return true;
}

/* Adds a copy to the list of exported files. That comes before its rename, so that an export that
 * was killed can go on. */
static bool list_copy(struct export_dir *self, int dir, const char *temp, const char *name)
{
    struct stat st;
    if (self->list_fd < 0)
        self->list_fd = safe_file(self->fd, LIST_NAME, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (self->list_fd < 0 || fstatat(dir, temp, &st, 0) != 0)
        return false;
    AUTO(strbuf_free) struct strbuf line = {0};
    line_add(&line, "copy", &codec,
             &(struct export_copy){name, self->campaign, st.st_size, mtime_ns_of(&st), 0});
    return fd_write_all(self->list_fd, line.data, line.length);
}

bool export_dir_put(struct export_dir *self, const char *name, const struct export_source *source,
                    bool link, struct error *err)
{
    link = link && source->path;
    if (self->fd < 0 && !file_make_dirs(self->path, err))
        return false;
    if (self->fd < 0)
        self->fd = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(str_free) char *parent = path_dir(name);
    AUTO(str_free) char *beside = file_temp_name(name);
    const char *temp = path_base(beside);
    AUTO(fd_close) int dir = strchr(name, '/') ? safe_dir(self->fd, parent, true) : dup(self->fd);
    if (dir >= 0 &&
        (link ? linkat(AT_FDCWD, source->path, dir, temp, AT_SYMLINK_FOLLOW) == 0
              : copy_to(dir, temp, source, err)) &&
        list_copy(self, dir, temp, name) && renameat(dir, temp, dir, path_base(name)) == 0)
        return true;
    if (!err->what)
        error_write_errno(err, "cannot %s '%s' to '%s/%s'", link ? "link" : "copy",
                          source->path ?: "stdout", self->path, name);
    if (err->code == EXDEV)
        error_hint(err, "a hard link must be on the same file system: leave out --link");
    unlinkat(dir, temp, 0);
    return false;
}

void export_dir_list(const struct export_dir *self, struct strvec *names)
{
    for (uint32_t i = 0; i < self->count; i++)
        if (map_get(&self->first, self->copies[i].name) == i &&
            faccessat(self->fd, self->copies[i].name, F_OK, 0) == 0)
            strvec_push(names, self->copies[i].name);
}
