#include "os/cgroup.h"

#include <ctype.h>
#include <dirent.h>
#include <unistd.h>

#include "base/show.h"
#include "os/file.h"
#include "os/proc.h"

/* Lines read "4:memory:/a/b", or "0::/a/b" for the unified hierarchy. */
static char *own_path(const char *controller, const char *cgroups, bool *v2)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, cgroups, '\n');
    const char *unified = NULL;
    for (size_t i = 0; i < lines.count; i++) {
        char *controllers = strchr(lines.items[i], ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        if (str_list_has(controllers, ',', controller))
            return str_dup(path);
        if (!*controllers)
            unified = path;
    }
    *v2 = unified != NULL;
    return str_dup(unified);
}

/* Adds the directories of a cgroup and its ancestors. A container may have only the part of the
 * hierarchy below `root` mounted. */
static void add_dirs(struct strvec *dirs, const char *path, const char *root, const char *mount)
{
    size_t root_length = str_equal(root, "/") ? 0 : strlen(root);
    if (strncmp(path, root, root_length) != 0 || (path[root_length] && path[root_length] != '/'))
        return;
    const char *below = str_equal(path, "/") ? "" : path + root_length;
    AUTO(str_free) char *dir = str_printf("%s%s", mount, below);
    for (char *slash; strvec_push(dirs, dir), (slash = strrchr(dir + strlen(mount), '/'));)
        *slash = '\0';
}

struct cgroup_chain cgroup_locate(const char *controller, const char *cgroups, const char *mounts)
{
    struct cgroup_chain chain = {0};
    AUTO(str_free) char *path = own_path(controller, cgroups, &chain.v2);
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, mounts, '\n');
    for (size_t i = 0; path && i < lines.count && !chain.dirs.count; i++) {
        if (!strstr(lines.items[i], chain.v2 ? " - cgroup2 " : " - cgroup "))
            continue;
        AUTO(strvec_free) struct strvec words = {0};
        strvec_split(&words, lines.items[i], ' ');
        if (words.count > 5 &&
            (chain.v2 || str_list_has(words.items[words.count - 1], ',', controller)))
            add_dirs(&chain.dirs, path, words.items[3], words.items[4]);
    }
    return chain;
}

struct cgroup_chain cgroup_find(const char *controller)
{
    AUTO(strbuf_free) struct strbuf cgroups = {0};
    AUTO(strbuf_free) struct strbuf mounts = {0};
    AUTO(error_clear) struct error absent = {0};
    if (!file_read("/proc/self/cgroup", &cgroups, MIB, &absent) ||
        !file_read("/proc/self/mountinfo", &mounts, 64 * MIB, &absent))
        return (struct cgroup_chain){0};
    return cgroup_locate(controller, strbuf_text(&cgroups), strbuf_text(&mounts));
}

void cgroup_chain_free(struct cgroup_chain *chain)
{
    strvec_free(&chain->dirs);
}

static bool read_numeric(const char *dir, const char *name, char text[PROC_TEXT_BYTES])
{
    return proc_read_in(dir, name, text) && isdigit((unsigned char)text[0]);
}

int64_t cgroup_number(const char *dir, const char *name)
{
    char text[PROC_TEXT_BYTES];
    return read_numeric(dir, name, text) ? strtoll(text, NULL, 10) : -1;
}

int64_t cgroup_mem_limit_bytes(const char *dir, bool v2)
{
    if (!v2) {
        int64_t limit = cgroup_number(dir, "memory.limit_in_bytes");
        return limit > INT64_MAX / 2 ? -1 : limit; /* v1's way to say "none" */
    }
    /* Above memory.high nothing is killed, but everything crawls. */
    int64_t max = cgroup_number(dir, "memory.max"), high = cgroup_number(dir, "memory.high");
    return max < 0 || high < 0 ? MAX(max, high) : MIN(max, high);
}

int64_t cgroup_cpu_quota(const char *dir, bool v2)
{
    char text[PROC_TEXT_BYTES], *rest;
    if (!read_numeric(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us", text))
        return -1;
    int64_t quota_us = strtoll(text, &rest, 10);
    int64_t period_us = v2 ? strtoll(rest, NULL, 10) : cgroup_number(dir, "cpu.cfs_period_us");
    return period_us > 0 ? (quota_us + period_us - 1) / period_us : -1;
}

static void remove_dirs(const char *path)
{
    DIR *dir = rmdir(path) == 0 ? NULL : opendir(path);
    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        AUTO(str_free) char *below = path_join(path, entry->d_name);
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_dirs(below);
    }
    closedir(dir);
    rmdir(path);
}

void cgroup_destroy(const char *path)
{
    if (rmdir(path) == 0)
        return;
    proc_write_in(path, "cgroup.kill", "1");
    remove_dirs(path);
}
