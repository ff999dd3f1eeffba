#include "store/relink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "os/safe_path.h"

/* What is past these is not searched, and so may mention {out}. Opening a file costs as much as
 * reading a page of it. */
enum { MAX_FILE_BYTES = 1 << 20 };
enum { MAX_SEARCHED_BYTES = 4 << 20, PAGE_BYTES = 4096 };

struct walk {
    struct out_move move;
    struct pairs links; /* each link's path in {out}, and its target */
    size_t searched_bytes;
    bool mentions_out;
};

static void walk_free(struct walk *walk)
{
    out_move_free(&walk->move);
    pairs_free(&walk->links);
}

static void search_file(struct walk *walk, int dir, const char *name, size_t size)
{
    if (walk->mentions_out || size < strlen(walk->move.from))
        return;
    walk->searched_bytes += MAX(size, (size_t)PAGE_BYTES);
    walk->mentions_out = size > MAX_FILE_BYTES || walk->searched_bytes > MAX_SEARCHED_BYTES;
    if (walk->mentions_out)
        return;
    AUTO(fd_close) int fd = file_open_regular(dir, name, O_RDONLY, 0);
    AUTO(ptr_free) char *text = xmalloc(size);
    ssize_t got = fd >= 0 ? pread(fd, text, size, 0) : 0;
    walk->mentions_out =
        got > 0 && memmem(text, (size_t)got, walk->move.from, strlen(walk->move.from));
}

/* What cannot be read is left as it is: a task may leave files that even its owner cannot open. */
static void walk_dir(struct walk *walk, int dir, const char *dir_path)
{
    AUTO(strvec_free) struct strvec names = {0};
    if (dir < 0 || !safe_list(dir, &names))
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO(str_free) char *path = path_join(dir_path, name);
        struct stat st;
        if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (S_ISDIR(st.st_mode)) {
            AUTO(fd_close) int inner = safe_dir(dir, name, false);
            walk_dir(walk, inner, path);
        } else if (S_ISREG(st.st_mode)) {
            search_file(walk, dir, name, (size_t)st.st_size);
        } else if (S_ISLNK(st.st_mode)) {
            AUTO(str_free) char *target = xcalloc(PATH_MAX + 1, 1);
            if (readlinkat(dir, name, target, PATH_MAX) > 0)
                *ARRAY_PUSH(walk->links.items, walk->links.count) =
                    (struct pair){STEAL(path), str_dup(target)};
        }
    }
}

/* Just past the last occurrence of `part`, which begins with a slash, as whole parts of `path`. */
static const char *after_last(const char *path, const char *part)
{
    const char *after = path;
    for (const char *at = path; (at = strstr(at, part)); at++)
        if (at[strlen(part)] == '/' || !at[strlen(part)])
            after = at + strlen(part);
    return after;
}

/* Where a target leads from the real directory `dir`, as a path with no "..". Links are resolved up
 * to its last ".." or {out}, and the rest stays as written. NULL if it has neither, so that the
 * move cannot affect it, or if it leads nowhere. */
static char *resolve(const char *dir, const char *target, const struct out_move *move)
{
    AUTO(str_free) char *path = *target == '/' ? str_dup(target) : str_printf("./%s", target);
    const char *rest = MAX(after_last(path, "/.."), after_last(path, move->from));
    AUTO(str_free) char *start = str_ndup(path, (size_t)(rest - path));
    AUTO(str_free) char *whole_start = path_join(dir, start);
    AUTO(str_free) char *real = rest > path ? realpath(whole_start, NULL) : NULL;
    return real ? str_printf("%s%s", str_equal(real, "/") && *rest ? "" : real, rest) : NULL;
}

/* The relative path from the directory `from` to `to`. Both are absolute, with no "..". */
static char *relative_path(const char *from, const char *to)
{
    AUTO(str_free) char *a = path_join(from, "");
    AUTO(str_free) char *b = str_printf("%s/", to);
    size_t shared = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/' && b[i + 1] != '/')
            shared = i + 1;
    struct strbuf path = {0};
    for (const char *at = a + shared; *at; at++)
        strbuf_puts(&path, *at == '/' ? "../" : "");
    strbuf_puts(&path, b + shared);
    strbuf_puts(&path, path.length ? "" : "./");
    strbuf_resize(&path, path.length - 1);
    return strbuf_take(&path);
}

/* The target that a link needs after the move from `out` to `published`; NULL if it is right. */
static char *new_target(const struct pair *link, const char *out, const char *published,
                        const struct out_move *move)
{
    AUTO(str_free) char *path = path_join(out, link->name);
    AUTO(str_free) char *dir = path_dir(path);
    AUTO(str_free) char *place = resolve(dir, link->value, move);
    size_t length = strlen(out);
    bool inside = place && str_starts(place, out) && (place[length] == '/' || !place[length]);
    if (!place || (!inside && *link->value == '/'))
        return NULL;
    AUTO(str_free) char *moved_dir = str_printf("%s%s", published, dir + length);
    AUTO(str_free) char *target = relative_path(inside ? dir : moved_dir, place);
    return str_equal(target, link->value) ? NULL : STEAL(target);
}

/* The task may have taken the write permission off the link's directory. */
static bool replace_link(int out, const char *path, const char *target)
{
    const char *name = path_base(path);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(fd_close) int dir = safe_dir(out, parent, false);
    struct stat st;
    if (dir < 0 || fstat(dir, &st) != 0)
        return false;
    bool read_only = !(st.st_mode & S_IWUSR) && fchmod(dir, st.st_mode | S_IWUSR) == 0;
    bool replaced = unlinkat(dir, name, 0) == 0 && symlinkat(target, dir, name) == 0;
    int code = errno;
    if (read_only)
        fchmod(dir, st.st_mode);
    errno = code;
    return replaced;
}

bool relink_out(const struct place *place, bool *mentions_out, struct error *err)
{
    AUTO(walk_free) struct walk walk = {.move = outputs_move(place)};
    AUTO(fd_close) int dir = safe_dir(place->campaign_fd, walk.move.from + 1, false);
    walk_dir(&walk, dir, "");
    *mentions_out = walk.mentions_out;
    if (!walk.links.count)
        return true;
    AUTO(str_free) char *root = realpath(place->root, NULL);
    if (!root)
        return rundir_error(err, "read", place->root, NULL);
    AUTO(str_free) char *out = str_printf("%s%s", root, walk.move.from);
    AUTO(str_free) char *published = str_printf("%s%s", root, walk.move.to);
    /* One link may lead through another, so all are resolved before any is changed. */
    struct pair *end = walk.links.items + walk.links.count;
    for (struct pair *link = walk.links.items; link != end; link++)
        str_set(&link->value, new_target(link, out, published, &walk.move));
    for (struct pair *link = walk.links.items; link != end; link++)
        if (link->value && !replace_link(dir, link->name, link->value))
            return error_errno(err, "cannot adjust the link '%s' in {out}", link->name);
    return true;
}
