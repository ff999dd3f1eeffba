#include "input/piped.h"

#include <sys/stat.h>

/* For each: its path, a NUL, its length in decimal, a NUL, and its bytes. There is one standard
 * input to a process, and so one of these. */
static struct strbuf kept;

bool piped_get(const char *path, struct strbuf *text)
{
    const char *at = strbuf_text(&kept), *end = at + kept.length;
    while (at < end) {
        const char *number = at + strlen(at) + 1;
        const char *bytes = number < end ? number + strlen(number) + 1 : end + 1;
        int64_t length = 0;
        if (bytes > end || !str_to_int(number, &length) || length < 0 || length > end - bytes)
            return false;
        if (str_equal(at, path)) {
            strbuf_add(text, bytes, (size_t)length);
            return true;
        }
        at = bytes + length;
    }
    return false;
}

bool piped_is_pipe(const char *path)
{
    struct stat st;
    return str_equal(path, "-") || str_equal(path, "/dev/stdin") || str_starts(path, "/dev/fd/") ||
           str_starts(path, "/proc/self/fd/") || (stat(path, &st) == 0 && S_ISFIFO(st.st_mode));
}

void piped_keep(const char *path, const struct strbuf *text)
{
    if (!piped_is_pipe(path))
        return;
    strbuf_printf(&kept, "%s%c%zu%c", path, '\0', text->length, '\0');
    strbuf_add(&kept, strbuf_text(text), text->length);
}

void piped_save(struct strbuf *out)
{
    strbuf_add(out, strbuf_text(&kept), kept.length);
}

void piped_load(const struct strbuf *saved)
{
    strbuf_add(&kept, strbuf_text(saved), saved->length);
}
