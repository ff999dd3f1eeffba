#include "os/path_route.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"

enum { MAX_STEPS = 64 };

struct route_step {
    int64_t mtime_ns, ctime_ns;
    uint32_t mode, uid, gid, link_count;
    bool is_start; /* the folder at which a relative or an absolute path begins */
    size_t parent; /* the step of the folder that holds it */
};

struct route_walk {
    struct route_step steps[MAX_STEPS];
    size_t count;
    size_t folder; /* the step of the folder that the walk is in */
};

static int64_t in_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

/* Adds a folder or a link, and returns its type; else 0. On NFS this is what the client has cached,
 * which is also all that a task on this host has seen. */
static mode_t add_step(struct route_walk *walk, const char *path, bool is_start)
{
    struct stat st;
    if (walk->count == MAX_STEPS || lstat(path, &st) != 0 ||
        !(S_ISDIR(st.st_mode) || S_ISLNK(st.st_mode)))
        return 0;
    walk->steps[walk->count] = (struct route_step){
        in_ns(st.st_mtim), in_ns(st.st_ctim),     st.st_mode, st.st_uid,
        st.st_gid,         (uint32_t)st.st_nlink, is_start,   .parent = walk->folder};
    walk->folder = S_ISDIR(st.st_mode) ? walk->count : walk->folder;
    walk->count++;
    return st.st_mode & S_IFMT;
}

static void follow(struct route_walk *walk, const char *path)
{
    AUTO(str_free) char *rest = str_dup(path);
    AUTO(strbuf_free) struct strbuf reached = {0}; /* has no link in it */
    strbuf_puts(&reached, ".");
    if (*path != '/' && strchr(path, '/'))
        add_step(walk, ".", true);
    for (const char *at = rest; *at;) {
        if (at == rest && *at == '/') {
            strbuf_resize(&reached, 0);
            add_step(walk, "/", true);
        }
        at += strspn(at, "/");
        size_t length = strcspn(at, "/"), folder_length = reached.length;
        strbuf_printf(&reached, "/%.*s", (int)length, at);
        at += length;
        mode_t type = length ? add_step(walk, reached.data, false) : 0;
        if (type == S_IFDIR)
            continue;
        char target[PATH_MAX];
        ssize_t bytes = type ? readlink(reached.data, target, sizeof target) : 0;
        if (bytes <= 0)
            return;
        str_set(&rest, str_printf("%.*s%s", (int)bytes, target, at));
        at = rest;
        strbuf_resize(&reached, folder_length);
    }
}

struct path_route path_route_take(const char *path, struct arena *arena)
{
    struct route_walk walk = {0};
    follow(&walk, path);
    if (!walk.count)
        return (struct path_route){0};
    size_t bytes = walk.count * sizeof *walk.steps;
    return (struct path_route){memcpy(arena_alloc(arena, bytes), walk.steps, bytes), walk.count};
}

/* A link that is made anew or renamed gets a new ctime. So does a folder that is renamed, which
 * also writes to its parent; but that tells only if nothing else explains the ctime. */
static bool was_replaced(const struct route_step *before, const struct route_step *now, size_t at,
                         bool was_touched)
{
    const struct route_step *a = &before[at], *b = &now[at];
    if (a->ctime_ns == b->ctime_ns || a->is_start || a->mode != b->mode || a->uid != b->uid ||
        a->gid != b->gid || a->link_count != b->link_count)
        return false;
    return S_ISLNK(a->mode) ||
           (!was_touched && a->mtime_ns == b->mtime_ns && b->ctime_ns != b->mtime_ns &&
            before[a->parent].mtime_ns != now[a->parent].mtime_ns);
}

bool path_route_was_changed(const struct path_route *before, const char *path, bool was_touched)
{
    if (!before->count)
        return false;
    struct route_walk now = {0};
    follow(&now, path);
    bool changed = now.count != before->count;
    for (size_t i = 0; i < now.count && !changed; i++)
        changed = was_replaced(before->steps, now.steps, i, was_touched);
    return changed;
}
