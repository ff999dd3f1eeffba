#include "command/mounts.h"

#include <limits.h>
#include <unistd.h>

#include "os/file.h"

enum { MAX_LINKS = 40 };

struct mount_walk {
    struct strvec *mounts;
    const struct strvec *in_image;
    enum mount_need need;
    int links;
};

static bool is_within_any(const char *path, const char *const *dirs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_is_within(path, dirs[i]))
            return true;
    return false;
}

/* Whether a mount there would hide something of the image's, or lie among its files. */
static bool image_uses(const struct mount_walk *walk, const char *path)
{
    static const char *const system[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr"};
    bool uses = is_within_any(path, system, ARRAY_LEN(system)) || str_equal(path, "/etc");
    for (size_t i = 0; i < walk->in_image->count; i++)
        uses |= path_is_within(path, walk->in_image->items[i]) ||
                path_is_within(walk->in_image->items[i], path);
    return uses;
}

static void add_mount(struct strvec *mounts, const char *path)
{
    if (is_within_any(path, (const char *const *)mounts->items, mounts->count) ||
        access(path, F_OK) != 0)
        return;
    AUTO(strvec_free) struct strvec before = *mounts;
    *mounts = (struct strvec){0};
    for (size_t i = 0; i < before.count; i++)
        if (!path_is_within(before.items[i], path))
            strvec_push(mounts, before.items[i]);
    strvec_push(mounts, path);
}

/* `path` is absolute, and only its last part may be a link. */
static void cover(const struct mount_walk *walk, const char *path)
{
    static const char *const always_there[] = {"/dev", "/proc", "/sys"};
    static const char *const temporary[] = {"/tmp", "/var/tmp"};
    if (!*path || is_within_any(path, always_there, ARRAY_LEN(always_there)))
        return;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO(str_free) char *above = str_ndup(path, (size_t)(end - path));
        if (is_within_any(above, temporary, ARRAY_LEN(temporary)) || !image_uses(walk, above)) {
            add_mount(walk->mounts, above);
            return;
        }
    }
    if (walk->need == MOUNT_GIVEN && strchr(path + 1, '/'))
        add_mount(walk->mounts, path);
}

/* Goes from *at along `path`, and covers each link on the way. "" stands for the root. */
static void follow(struct mount_walk *walk, char **at, const char *path)
{
    AUTO(strvec_free) struct strvec parts = {0};
    strvec_split(&parts, path, '/');
    if (*path == '/')
        str_set(at, str_dup(""));
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        if (str_equal(part, "..") && **at) {
            cover(&(struct mount_walk){walk->mounts, walk->in_image, MOUNT_NAMED, 0}, *at);
            *strrchr(*at, '/') = '\0';
        }
        if (!*part || str_equal(part, ".") || str_equal(part, ".."))
            continue;
        AUTO(str_free) char *next = str_printf("%s/%s", *at, part);
        char target[PATH_MAX] = "";
        /* A link among the image's files is the image's own, wherever the host's leads. */
        bool is_hosts = walk->need == MOUNT_GIVEN || !image_uses(walk, next);
        if (is_hosts && readlink(next, target, sizeof target - 1) > 0 &&
            walk->links++ < MAX_LINKS) {
            cover(walk, next);
            follow(walk, at, target);
        } else {
            str_set(at, STEAL(next));
        }
    }
}

void mounts_add(struct strvec *mounts, const struct strvec *in_image, const char *path,
                enum mount_need need)
{
    if (!path || !*path || strlen(path) >= PATH_MAX)
        return;
    struct mount_walk walk = {mounts, in_image, need, 0};
    AUTO(str_free) char *absolute = path_absolute(path);
    AUTO(str_free) char *at = str_dup("");
    follow(&walk, &at, absolute);
    cover(&walk, at);
}
