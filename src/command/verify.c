#include "command/verify.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "os/file.h"

static bool has_entries(const char *path)
{
    AUTO(dir_close) DIR *dir = opendir(path);
    return dir_next(dir) != NULL;
}

static bool is_filled(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && (S_ISDIR(st.st_mode) ? has_entries(path) : st.st_size > 0);
}

/* The path of {out} comes from an id, so it is no pattern whatever it holds. */
static bool some_match_is_filled(const char *out, const char *pattern)
{
    AUTO(strbuf_free) struct strbuf whole = {0};
    for (const char *at = out; *pattern != '/' && *at; at++)
        strbuf_printf(&whole, "%s%c%s", strchr("*?[\\", *at) ? "\\" : "", *at, at[1] ? "" : "/");
    strbuf_puts(&whole, pattern);
    glob_t matches = {0};
    bool found = false;
    if (glob(whole.data, GLOB_NOSORT, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && !found; i++)
            found = is_filled(matches.gl_pathv[i]);
    globfree(&matches);
    return found;
}

static const char *within_out(const char *path, const char *out)
{
    return str_starts(path, out) && path[strlen(out)] == '/' ? path + strlen(out) + 1 : path;
}

bool verify_expected(const struct command *command, const struct template_values *values,
                     struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    if (!command_expected(command, values, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = within_out(names.items[i], values->out);
        AUTO(str_free) char *path = path_join(values->out, name);
        struct stat st;
        bool exists = stat(path, &st) == 0;
        if (exists ? !is_filled(path) : !some_match_is_filled(values->out, name))
            return error_set(err, "--expect: '%s' is %s", name,
                             exists         ? "empty"
                             : *name == '/' ? "missing"
                                            : "missing from {out}");
    }
    return true;
}

int verify_open_result(const struct command *command, const struct template_values *values,
                       int64_t *size_bytes, struct error *err)
{
    AUTO(str_free) char *file = command_result_file(command, values, err);
    if (!file)
        return -1;
    const char *name = within_out(file, values->out);
    AUTO(str_free) char *path = path_join(values->out, name);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (fd < 0 && errno == ENOENT) {
        error_write_what(err, "--collect: '%s' is missing from {out}", name);
    } else if (fd < 0 || fstat(fd, &st) != 0) {
        error_write_errno(err, "--collect: cannot read '%s'", name);
    } else if (!S_ISREG(st.st_mode)) {
        error_write_what(err, "--collect: '%s' is not a file", name);
    } else {
        *size_bytes = st.st_size;
        return fd;
    }
    fd_close(&fd);
    return -1;
}
