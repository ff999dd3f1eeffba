#include "report/keyed_json.h"

#include "report/keyed_mark.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/emit.h"
#include "base/text.h"
#include "os/atomic_file.h"
#include "os/file.h"
#include "os/mapping.h"
#include "report/past_records.h"
#include "report/replace.h"
#include "report/table_path.h"
#include "report/value.h"

struct keyed {
    const struct tasklist *tasks;
    struct atomic_file output;
    bool *written; /* by position in `tasks` */
    size_t record_count;
    struct strbuf line;
    bool is_list; /* of the record that is being written */
    size_t row_count;
    const char *line_end; /* of the last record, which waits for its comma */

    /* For the old file. */
    struct past_records *past;
    bool stands_alone; /* snug writes NAME.json last, so one without its tables is not its own */
    bool had_our_ids;  /* among the records without the mark */
    void (*dropped)(void *context, struct json_span record);
    void *context;
};

static struct keyed *open_draft(const char *path, const struct tasklist *tasks, struct error *err)
{
    struct keyed *keyed = xmalloc(sizeof *keyed);
    *keyed = (struct keyed){.tasks = tasks, .written = xcalloc(tasks->count + 1, sizeof(bool))};
    if (!atomic_file_open(&keyed->output, path, err))
        keyed_free(&keyed);
    return keyed;
}

struct keyed *keyed_open(const struct ledger *ledger, const struct tasklist *tasks,
                         struct error *err)
{
    AUTO(str_free) char *path = table_path(ledger, ".json");
    AUTO(str_free) char *csv = table_path(ledger, ".csv");
    AUTO(str_free) char *jsonl = table_path(ledger, ".jsonl");
    struct keyed *keyed = open_draft(path, tasks, err);
    if (!keyed)
        return NULL;
    keyed->past = past_records_new(ledger);
    keyed->stands_alone =
        access(path, F_OK) == 0 && access(csv, F_OK) != 0 && access(jsonl, F_OK) != 0;
    return keyed;
}

struct keyed *keyed_open_own(const char *path, const struct tasklist *tasks, struct error *err)
{
    struct stat st;
    if (lstat(path, &st) == 0 && !(S_ISREG(st.st_mode) && !st.st_size) && !keyed_has_mark(path)) {
        error_hint(err, "move it away, or leave out --split");
        file_refuse_foreign(path, err);
        return NULL;
    }
    return open_draft(path, tasks, err);
}

static void begin_record(struct keyed *keyed, const char *id, const char *line_end, bool is_list)
{
    strbuf_puts(&keyed->line, keyed->record_count ? "," : "{");
    strbuf_puts(&keyed->line, keyed->record_count++ ? keyed->line_end : "\n");
    emit_string(&keyed->line, NULL, id);
    strbuf_puts(&keyed->line, is_list ? ": [" : ": ");
    keyed->line_end = line_end;
    keyed->is_list = is_list;
    keyed->row_count = 0;
}

void keyed_begin_record(struct keyed *keyed, size_t task, bool is_list)
{
    keyed->written[task] = true;
    begin_record(keyed, keyed->tasks->items[task].id, KEYED_MARK, is_list);
}

void keyed_begin_unowned(struct keyed *keyed)
{
    begin_record(keyed, "", KEYED_MARK, true);
}

void keyed_add_row(struct keyed *keyed, struct json_span row, const struct out_move *move)
{
    if (keyed->row_count++)
        strbuf_putc(&keyed->line, ',');
    value_write_json(&keyed->line, keyed->output.stream, row, move);
}

void keyed_end_record(struct keyed *keyed)
{
    if (keyed->is_list)
        strbuf_putc(&keyed->line, ']');
    value_flush(&keyed->line, keyed->output.stream);
}

static void copy_record(struct keyed *keyed, struct json_item record)
{
    AUTO(strbuf_free) struct strbuf key = {0}, id = {0};
    json_span_add_string(&key, record.key);
    text_add_unescaped(&id, key.data, key.length);
    const struct task *task = tasklist_find(keyed->tasks, strbuf_text(&id));
    bool has_mark = keyed_is_marked(record);
    keyed->had_our_ids |= task && !has_mark;
    if (task && keyed->written[task - keyed->tasks->items])
        return;
    if (has_mark || past_records_is_ours(keyed->past, strbuf_text(&id))) {
        if (keyed->dropped)
            keyed->dropped(keyed->context, record.value);
        return;
    }
    begin_record(keyed, strbuf_text(&id), "\n", false);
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

bool keyed_keep_others(struct keyed *keyed, void (*dropped)(void *context, struct json_span record),
                       void *context, struct strvec *warnings, struct error *err)
{
    keyed->dropped = dropped;
    keyed->context = context;
    const char *path = keyed->output.path;
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    AUTO(mapping_close) struct mapping old = {0};
    if (fd < 0 && (errno == ELOOP || errno == EISDIR || errno == EINVAL))
        return replace_move_aside(path, "was not a file", warnings, err);
    if (fd < 0 || !open_old(path, fd, &old))
        return (fd < 0 && errno == ENOENT) ||
               error_errno(err, "cannot read the records in '%s'", path);
    if (!copy_records(keyed, &old))
        return replace_move_aside(path, "was not a file of one JSON object", warnings, err);
    return !(keyed->stands_alone && keyed->had_our_ids) ||
           replace_move_aside(path, "had another program's records under the ids of these tasks",
                              warnings, err);
}

bool keyed_is_empty(const struct keyed *keyed)
{
    return !keyed->record_count;
}

bool keyed_commit(struct keyed *keyed, struct error *err)
{
    fputs(keyed->record_count ? keyed->line_end : "{", keyed->output.stream);
    fputs("}\n", keyed->output.stream);
    return atomic_file_commit(&keyed->output, err);
}

void keyed_free(struct keyed **variable)
{
    struct keyed *keyed = STEAL(*variable);
    if (!keyed)
        return;
    atomic_file_discard(&keyed->output);
    strbuf_free(&keyed->line);
    past_records_free(&keyed->past);
    free(keyed->written);
    free(keyed);
}
