#include "report/keyed.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/emit.h"

enum { CHUNK_BYTES = 1 << 16 };

/* The part of the old file that is in memory: no more than the current value needs. */
struct window {
    int fd, read_errno;
    struct strbuf text;
    size_t at;
};

bool keyed_open(struct keyed *keyed, const char *path, const struct tasklist *tasks,
                struct error *err)
{
    *keyed = (struct keyed){.tasks = tasks, .written = xcalloc(tasks->count + 1, sizeof(bool))};
    strbuf_reserve(&keyed->line, 1);
    return draft_open(&keyed->draft, path, err);
}

/* keyed->line holds the key. */
static void write_record(struct keyed *keyed, const struct json *value, bool more)
{
    strbuf_puts(&keyed->line, ": ");
    json_add_valid(&keyed->line, value);
    fputs(keyed->count++ ? ",\n" : "{\n", keyed->draft.stream);
    fwrite(keyed->line.data, 1, keyed->line.length - more, keyed->draft.stream);
}

static void continue_list(struct keyed *keyed, const struct json *items, bool more)
{
    json_add_valid(&keyed->line, items);
    keyed->line.data[0] = ',';
    size_t skipped = json_count(items) == 0;
    fwrite(keyed->line.data + skipped, 1, keyed->line.length - skipped - more, keyed->draft.stream);
}

void keyed_add(struct keyed *keyed, size_t task, const struct json *value, bool more)
{
    strbuf_resize(&keyed->line, 0);
    if (keyed->written[task]) {
        continue_list(keyed, value, more);
        return;
    }
    keyed->written[task] = true;
    emit_string(&keyed->line, NULL, keyed->tasks->items[task].id);
    write_record(keyed, value, more);
}

/* Drops what was used and reads as much again as is left, so that a long value costs linear time.
 */
static bool read_more(struct window *old)
{
    size_t left = old->text.length - old->at, wanted = MAX(left, CHUNK_BYTES);
    strbuf_reserve(&old->text, wanted);
    memmove(old->text.data, old->text.data + old->at, left);
    old->at = 0;
    ssize_t got = TEMP_FAILURE_RETRY(read(old->fd, old->text.data + left, wanted));
    old->read_errno = got < 0 ? errno : old->read_errno;
    strbuf_resize(&old->text, left + (size_t)MAX(got, 0));
    return got > 0;
}

/* The next character that is not white space, or EOF. */
static int peek(struct window *old)
{
    for (; old->at < old->text.length || read_more(old); old->at++)
        if (!isspace((unsigned char)old->text.data[old->at]))
            return (unsigned char)old->text.data[old->at];
    return EOF;
}

static bool take(struct window *old, int wanted)
{
    bool found = peek(old) == wanted;
    old->at += found;
    return found;
}

/* The next value's text, until the next call; NULL if the file ends first. */
static const char *take_value(struct window *old, size_t *length)
{
    if (peek(old) == EOF)
        return NULL;
    while (!(*length = json_extent(old->text.data + old->at, old->text.length - old->at)))
        if (!read_more(old))
            return NULL;
    old->at += *length;
    return old->text.data + old->at - *length;
}

static bool parse(const char *text, size_t length, struct json **value)
{
    AUTO(error_clear) struct error ignored = {0};
    return json_parse_exact(text, length, value, &ignored);
}

/* The id that a key, with its quotes, stands for; NULL if it is malformed. */
static char *id_of(const char *key, size_t length)
{
    if (!memchr(key, '\\', length))
        return str_ndup(key + 1, length - 2);
    AUTO(json_free) struct json *value = NULL;
    return parse(key, length, &value) ? json_dup_bytes(value) : NULL;
}

static bool copy_record(struct keyed *keyed, struct window *old)
{
    size_t length = 0;
    const char *text = peek(old) == '"' ? take_value(old, &length) : NULL;
    AUTO(str_free) char *id = text ? id_of(text, length) : NULL;
    if (!id || !take(old, ':') || !(text = take_value(old, &length)))
        return false;
    const struct task *task = tasklist_find(keyed->tasks, id);
    if (task && keyed->written[task - keyed->tasks->items])
        return true;
    AUTO(json_free) struct json *value = NULL;
    if (!parse(text, length, &value))
        return false;
    strbuf_resize(&keyed->line, 0);
    emit_string(&keyed->line, NULL, id);
    write_record(keyed, value, false);
    return true;
}

static bool copy_records(struct keyed *keyed, struct window *old)
{
    if (peek(old) == EOF)
        return true;
    if (str_starts(old->text.data, "\xef\xbb\xbf"))
        old->at = 3;
    if (!take(old, '{'))
        return false;
    for (bool more = peek(old) != '}'; more; more = take(old, ','))
        if (!copy_record(keyed, old))
            return false;
    return take(old, '}') && peek(old) == EOF;
}

static bool move_aside(const char *path, struct strvec *warnings, struct error *err)
{
    AUTO(str_free) char *aside = str_printf("%s.old", path);
    struct stat st;
    for (int n = 2; lstat(aside, &st) == 0; n++)
        str_set(&aside, str_printf("%s.old%d", path, n));
    if (rename(path, aside) != 0)
        return errno == ENOENT || error_errno(err, "cannot move '%s' aside", path);
    strvec_take(warnings,
                str_printf("'%s' was not a file of one JSON object; it is now '%s'", path, aside));
    return true;
}

static bool keep_old_records(struct keyed *keyed, struct strvec *warnings, struct error *err)
{
    const char *path = keyed->draft.path;
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0 && errno != ELOOP && errno != EISDIR && errno != EINVAL)
        return errno == ENOENT || error_errno(err, "cannot read the records in '%s'", path);
    struct window old = {.fd = fd};
    bool sound = fd >= 0 && copy_records(keyed, &old);
    strbuf_free(&old.text);
    errno = old.read_errno;
    if (old.read_errno)
        return error_errno(err, "cannot read the records in '%s'", path);
    return sound || move_aside(path, warnings, err);
}

bool keyed_commit(struct keyed *keyed, struct strvec *warnings, struct error *err)
{
    if (!keep_old_records(keyed, warnings, err))
        return false;
    fputs(keyed->count ? "\n}\n" : "{}\n", keyed->draft.stream);
    return draft_commit(&keyed->draft, err);
}

void keyed_free(struct keyed *keyed)
{
    draft_discard(&keyed->draft);
    strbuf_free(&keyed->line);
    free(keyed->written);
}
