#include "input/fileid.h"

#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

static bool is_here(const char *path)
{
    struct stat here, there;
    return path && path[0] == '/' && stat(".", &here) == 0 && stat(path, &there) == 0 &&
           file_is_same(&here, &there);
}

struct fileid_base fileid_base_here(void)
{
    const char *logical = getenv("PWD");
    struct fileid_base base = {getcwd(NULL, 0),
                               is_here(logical) ? fileid_normalise(logical) : NULL};
    if (str_equal(base.real, "/"))
        base.real[0] = '\0';
    return base;
}

void fileid_base_free(struct fileid_base *base)
{
    str_set(&base->real, NULL);
    str_set(&base->logical, NULL);
}

static bool go_up(struct strbuf *path)
{
    struct stat st;
    const char *text = strbuf_text(path), *last = path_base(text);
    if (str_equal(text, "/"))
        return true;
    if (str_equal(last, "..") || lstat(text, &st) != 0 || !S_ISDIR(st.st_mode))
        return false;
    size_t kept = (size_t)(last - text);
    strbuf_resize(path, kept > 1 ? kept - 1 : kept);
    return true;
}

char *fileid_normalise(const char *path)
{
    struct strbuf out = {0};
    if (path[0] == '/')
        strbuf_putc(&out, '/');
    for (size_t length = 0; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (strspn(path, ".") == length && (length == 1 || (length == 2 && go_up(&out))))
            continue;
        if (out.length && out.data[out.length - 1] != '/')
            strbuf_putc(&out, '/');
        strbuf_add(&out, path, length);
    }
    if (!out.length)
        strbuf_putc(&out, '.');
    return strbuf_take(&out);
}

static const char *beneath(const char *dir, const char *path)
{
    if (!dir || !str_starts(path, dir))
        return NULL;
    const char *rest = path + strlen(dir);
    if (!*rest)
        return ".";
    return *rest == '/' && rest[1] ? rest + 1 : NULL;
}

/* Resolves a path such as ../project/a, which leaves the working directory and comes back. */
static const char *beneath_after_climb(const char *dir, const char *path)
{
    const char *tail = dir + strlen(dir);
    for (; str_starts(path, "../"); path += 3)
        tail = memrchr(dir, '/', (size_t)(tail - dir)) ?: dir;
    return *tail ? beneath(tail + 1, path) : NULL;
}

const char *fileid_of(const struct fileid_base *base, const char *path)
{
    if (path[0] == '/')
        return beneath(base->real, path) ?: beneath(base->logical, path) ?: path;
    if (base->real && str_starts(path, "../"))
        return beneath_after_climb(base->real, path) ?: path;
    return path;
}
