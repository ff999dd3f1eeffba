#include "report/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/csv.h"
#include "os/atomic_file.h"
#include "report/cell.h"
#include "report/keyed_mark.h"
#include "report/table_path.h"
#include "report/view.h"

enum { HEAD_BYTES = 1 << 20, PIECE_BYTES = 1 << 16 };

static bool is_status(const char *word)
{
    return str_equal(status_name(status_from_name(word)), word);
}

/* The header begins "id,status", and the first row has one of snug's statuses there. */
static bool is_csv_table(const struct strbuf *head)
{
    if (!str_starts(head->data, "id,status,") && !str_starts(head->data, "id,status\n"))
        return false;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(csv_free) struct csv csv = {.text = head->data, .length = head->length, .delimiter = ','};
    bool has_row = csv_next(&csv, &ignored);
    has_row = has_row && csv_next(&csv, &ignored);
    if (!has_row || csv.count < 2) /* a row that is too long to see whole proves nothing */
        return head->length == HEAD_BYTES || (!has_row && !csv.failed);
    return is_status(csv.cells[1]);
}

static bool is_jsonl_table(const struct strbuf *head)
{
    struct json_span row = {head->data, head->data + head->length};
    struct json_item member = {0};
    if (!str_starts(head->data, "{\"id\":\"") || !json_span_next(row, &member) ||
        !str_starts(member.value.end, ",\"status\":\"") || !json_span_next(row, &member))
        return false;
    AUTO(strbuf_free) struct strbuf status = {0};
    json_span_add_string(&status, member.value);
    return is_status(status.data);
}

/* Any change to the columns must add to this the header that it replaces. */
static bool is_run_status(const struct strbuf *head)
{
    return str_starts(head->data, "campaign,id,status,detail,elapsed_s,analysis_errors,attempts,"
                                  "mem,peak_mem,time,next\n");
}

static bool is_report(const struct strbuf *head)
{
    return str_starts(head->data, "<!doctype html>\n") &&
           strstr(head->data, "<link rel=\"icon\" href=\"data:,\">\n<title>snug: ");
}

static bool is_record(const struct strbuf *head)
{
    return str_starts(head->data, "{\"campaign\":") && strstr(head->data, ",\"attempts\":[");
}

static bool (*const recognisers[])(const struct strbuf *head) = {
    [DERIVED_CSV] = is_csv_table,         [DERIVED_JSONL] = is_jsonl_table,
    [DERIVED_RUN_STATUS] = is_run_status, [DERIVED_REPORT] = is_report,
    [DERIVED_RECORD] = is_record,
};

static bool refuse(const char *path, struct error *err)
{
    error_hint(err, "move it away, or choose another place with -d or --name");
    return file_refuse_foreign(path, err);
}

/* Leaves `head` empty if the file is missing. A link, a folder or the like is refused. */
static bool read_head(const char *path, struct strbuf *head, struct error *err)
{
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    if (fd < 0 && (errno == ELOOP || errno == EISDIR || errno == EINVAL))
        return refuse(path, err);
    strbuf_reserve(head, HEAD_BYTES);
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, head->data, HEAD_BYTES));
    if (got < 0)
        return error_errno(err, "cannot read '%s', to tell whether snug wrote it", path);
    strbuf_resize(head, (size_t)got);
    return true;
}

bool replace_check(const char *path, enum derived_kind kind, struct error *err)
{
    AUTO(strbuf_free) struct strbuf head = {0};
    return read_head(path, &head, err) &&
           (!head.length || recognisers[kind](&head) || refuse(path, err));
}

bool replace_check_named(const char *path, enum derived_kind kind, struct error *err)
{
    struct stat st, own;
    AUTO(str_free) char *real = realpath(path, NULL);
    if (!real || stat(real, &st) != 0 || !S_ISREG(st.st_mode))
        return true;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) /* as by /dev/stderr */
        if (fstat(fd, &own) == 0 && file_is_same(&st, &own))
            return true;
    return replace_check(lstat(path, &st) == 0 && S_ISREG(st.st_mode) ? path : real, kind, err);
}

bool replace_is_in_run_status(const struct ledger *ledger)
{
    AUTO(str_free) char *path = path_join(ledger_dir(ledger), "run_status.csv");
    AUTO(strbuf_free) struct strbuf start = {0};
    cell_add_name(&start, ledger_name(ledger), false);
    strbuf_putc(&start, ',');
    AUTO(stream_close) FILE *file = file_open_own(path);
    AUTO(str_free) char *line = NULL;
    for (size_t room = 0, number = 1; file && getline(&line, &room, file) > 0; number++)
        if (number > 1 && str_starts(line, start.data))
            return true;
    return false;
}

bool replace_finds_orphans(const struct ledger *ledger)
{
    AUTO(str_free) char *json = table_path(ledger, ".json");
    return !ledger_latest(ledger) && (keyed_has_mark(json) || replace_is_in_run_status(ledger));
}

static bool check_unused(const char *path, struct error *err)
{
    AUTO(strbuf_free) struct strbuf head = {0};
    return read_head(path, &head, err) && (!head.length || refuse(path, err));
}

/* Another program's NAME.json is welcome if it is an object of records, which are kept. */
static bool check_holds_records(const char *path, struct error *err)
{
    AUTO(strbuf_free) struct strbuf head = {0};
    if (!read_head(path, &head, err))
        return false;
    const char *text = strbuf_text(&head), *end = text + head.length;
    const char *start = json_scan_space(text + (str_starts(text, "\xef\xbb\xbf") ? 3 : 0), end);
    struct json_fault fault;
    const char *after = *start == '{' ? json_scan_value(start, end, &fault) : NULL;
    bool is_object =
        after ? json_scan_space(after, end) == end : *start == '{' && head.length == HEAD_BYTES;
    return start == end || is_object || refuse(path, err);
}

bool replace_check_tables(const struct ledger *ledger, bool collects, struct error *err)
{
    AUTO(str_free) char *run_status = path_join(ledger_dir(ledger), "run_status.csv");
    AUTO(str_free) char *csv = table_path(ledger, ".csv");
    AUTO(str_free) char *jsonl = table_path(ledger, ".jsonl");
    AUTO(str_free) char *json = table_path(ledger, ".json");
    bool has_collected = view_has_collected(ledger);
    if (!replace_check(run_status, DERIVED_RUN_STATUS, err))
        return false;
    if (!collects && !has_collected)
        return true;
    if (has_collected || replace_finds_orphans(ledger))
        return replace_check(csv, DERIVED_CSV, err) && replace_check(jsonl, DERIVED_JSONL, err);
    return check_unused(csv, err) && check_unused(jsonl, err) && check_holds_records(json, err);
}

bool replace_move_aside(const char *path, const char *why, struct strvec *warnings,
                        struct error *err)
{
    AUTO(str_free) char *aside = str_printf("%s.old", path);
    struct stat st;
    for (int n = 2; lstat(aside, &st) == 0; n++)
        str_set(&aside, str_printf("%s.old%d", path, n));
    if (rename(path, aside) != 0)
        return errno == ENOENT || error_errno(err, "cannot move '%s' aside", path);
    strvec_take(warnings, str_printf("'%s' %s; it is now '%s'", path, why, aside));
    return true;
}

/* The line of NAME/written for the file at `path`, under the name `table`. NULL if it is empty or
 * cannot be read. */
static char *written_line(const char *path, const char *table)
{
    AUTO(stream_close) FILE *file = file_open_own(path);
    AUTO(str_free) char *piece = xmalloc(PIECE_BYTES);
    uint64_t hash = 0;
    for (size_t got; file && (got = fread(piece, 1, PIECE_BYTES, file));)
        hash = XXH3_64bits_withSeed(piece, got, hash);
    return hash && !ferror(file) ? str_printf("%016" PRIx64 " %s\n", hash, table) : NULL;
}

/* Whether the table differs from its hash in the list. False if the list does not name it, as with
 * releases that kept none. */
bool replace_was_edited(const struct ledger *ledger, const char *path)
{
    AUTO(str_free) char *list = table_path(ledger, "/written");
    AUTO(str_free) char *line = written_line(path, path_base(path));
    AUTO(fd_close) int fd = line ? file_open_regular(AT_FDCWD, list, O_RDONLY, 0) : -1;
    AUTO(strbuf_free) struct strbuf lines = {0};
    return fd >= 0 && fd_read_all(fd, &lines, SIZE_MAX) && strstr(lines.data, strchr(line, ' ')) &&
           !strstr(lines.data, line);
}

/* Adds the table's hash to the list. On failure it removes the list, since a missing line would
 * make the table look edited. */
static void note_written(const struct atomic_file *output, const char *list)
{
    AUTO(str_free) char *line = written_line(output->temp, path_base(output->path));
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, list, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (line && (fd < 0 || !fd_write_all(fd, line, strlen(line))))
        unlink(list);
}

bool replace_table(const struct ledger *ledger, struct atomic_file *output, struct strvec *warnings,
                   struct error *err)
{
    AUTO(str_free) char *list = table_path(ledger, "/written");
    if (fflush(output->stream) != 0)
        return error_errno(err, "cannot write '%s'", output->path);
    if (replace_was_edited(ledger, output->path) &&
        !replace_move_aside(output->path, "was edited after snug wrote it", warnings, err))
        return false;
    note_written(output, list);
    return atomic_file_commit(output, err);
}
