#include "report/keyed_json.h"

#include <errno.h>
#include <fcntl.h>

#include "base/emit.h"
#include "base/file.h"
#include "base/mapping.h"
#include "base/text.h"
#include "report/replace.h"
#include "report/value.h"

struct keyed {
    const struct tasklist *tasks;
    struct draft draft;
    bool *written; /* by position in `tasks` */
    size_t record_count;
    struct strbuf line;
    bool is_foreign, had_our_ids; /* of the old file */
    bool is_list;                 /* of the record that is being written */
    size_t row_count;
};

struct keyed *keyed_open(const char *path, const struct tasklist *tasks, bool is_foreign,
                         struct error *err)
{
    struct keyed *keyed = xmalloc(sizeof *keyed);
    *keyed = (struct keyed){.tasks = tasks,
                            .is_foreign = is_foreign,
                            .written = xcalloc(tasks->count + 1, sizeof(bool))};
    if (!draft_open(&keyed->draft, path, err))
        keyed_free(&keyed);
    return keyed;
}

static void begin_record(struct keyed *keyed, const char *id, bool is_list)
{
    strbuf_puts(&keyed->line, keyed->record_count++ ? ",\n" : "{\n");
    emit_string(&keyed->line, NULL, id);
    strbuf_puts(&keyed->line, is_list ? ": [" : ": ");
    keyed->is_list = is_list;
    keyed->row_count = 0;
}

void keyed_begin_record(struct keyed *keyed, size_t task, bool is_list)
{
    keyed->written[task] = true;
    begin_record(keyed, keyed->tasks->items[task].id, is_list);
}

void keyed_add_row(struct keyed *keyed, struct json_span row, const struct out_move *move)
{
    if (keyed->row_count++)
        strbuf_putc(&keyed->line, ',');
    value_write_json(&keyed->line, keyed->draft.stream, row, move);
}

void keyed_end_record(struct keyed *keyed)
{
    if (keyed->is_list)
        strbuf_putc(&keyed->line, ']');
    value_flush(&keyed->line, keyed->draft.stream);
}

static void copy_record(struct keyed *keyed, struct json_item record)
{
    AUTO(strbuf_free) struct strbuf key = {0}, id = {0};
    json_span_add_string(&key, record.key);
    text_add_unescaped(&id, key.data, key.length);
    const struct task *task = tasklist_find(keyed->tasks, strbuf_text(&id));
    keyed->had_our_ids |= task != NULL;
    if (task && keyed->written[task - keyed->tasks->items])
        return;
    begin_record(keyed, strbuf_text(&id), false);
    keyed_add_row(keyed, record.value, NULL);
    keyed_end_record(keyed);
}

/* False unless the text is one object, or blank. It is checked as it goes, so it is read once. */
static bool copy_records(struct keyed *keyed, struct mapping *old)
{
    const char *end = old->text + old->length;
    const char *start = old->text + (str_starts(old->text, "\xef\xbb\xbf") ? 3 : 0);
    struct json_span object = {json_scan_space(start, end), end};
    if (*object.start != '{')
        return object.start == end;
    const char *read_to = object.start + 1;
    for (struct json_item record = {0}; json_span_next(object, &record);) {
        copy_record(keyed, record);
        mapping_release(old, read_to = record.value.end);
    }
    const char *closing = json_scan_space(read_to, end);
    return *closing == '}' && json_scan_space(closing + 1, end) == end;
}

/* Another host may replace the file meanwhile, so a large one is mapped from a private copy. */
static bool open_old(const char *path, int fd, struct mapping *old)
{
    if (mapping_open(old, fd, MAPPING_MIN_BYTES - 1))
        return true;
    AUTO(stream_close) FILE *copy = errno == EFBIG ? file_open_nameless(path) : NULL;
    return copy && fd_copy_all(fd, fileno(copy)) && mapping_open(old, fileno(copy), SIZE_MAX);
}

static bool keep_old_records(struct keyed *keyed, struct strvec *warnings, struct error *err)
{
    const char *path = keyed->draft.path;
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    AUTO(mapping_close) struct mapping old = {0};
    if (fd < 0 && (errno == ELOOP || errno == EISDIR || errno == EINVAL))
        return replace_move_aside(path, "was not a file", warnings, err);
    if (fd < 0 || !open_old(path, fd, &old))
        return (fd < 0 && errno == ENOENT) ||
               error_errno(err, "cannot read the records in '%s'", path);
    if (!copy_records(keyed, &old))
        return replace_move_aside(path, "was not a file of one JSON object", warnings, err);
    return !(keyed->is_foreign && keyed->had_our_ids) ||
           replace_move_aside(path, "had another program's records under the ids of these tasks",
                              warnings, err);
}

bool keyed_commit(struct keyed *keyed, struct strvec *warnings, struct error *err)
{
    if (!keep_old_records(keyed, warnings, err))
        return false;
    fputs(keyed->record_count ? "\n}\n" : "{}\n", keyed->draft.stream);
    return draft_commit(&keyed->draft, err);
}

void keyed_free(struct keyed **variable)
{
    struct keyed *keyed = STEAL(*variable);
    if (!keyed)
        return;
    draft_discard(&keyed->draft);
    strbuf_free(&keyed->line);
    free(keyed->written);
    free(keyed);
}
