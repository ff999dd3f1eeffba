/* Journals and task lists. Each line of the input gets a true checksum, so that the fuzzer reaches
 * the reader and the fold; one that begins with '!' is left as it is, and '=' goes to the next
 * file. Whatever they say, the campaign opens or is refused with a reason. */
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "fuzz.h"
#include "os/file.h"
#include "os/safe_path.h"
#include "store/outputs.h"
#include "store/streams.h"
#include "store/tasks.h"

static const char *const files[] = {"journal/1.jsonl", "journal/1.1.jsonl", "journal/2.jsonl",
                                    "tasks/00.jsonl", "tasks/01.jsonl"};

static void add_line(struct strbuf *text, const char *line, size_t length)
{
    bool raw = length && line[0] == '!';
    strbuf_add(text, line + raw, length - raw);
    if (!raw)
        strbuf_printf(text, ",\"crc\":\"%08lx\"}", crc32(0, (const Bytef *)line, (uInt)length));
    strbuf_putc(text, '\n');
}

static void write_files(const char *dir, const char *at, const char *end)
{
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO(strbuf_free) struct strbuf text = {0};
        while (at < end) {
            const char *line = at, *newline = memchr(at, '\n', (size_t)(end - at));
            at = newline ? newline + 1 : end;
            if (*line == '=')
                break;
            add_line(&text, line, (size_t)((newline ? newline : end) - line));
        }
        AUTO(str_free) char *path = str_printf("%s/c/%s", dir, files[i]);
        AUTO(str_free) char *parent = path_dir(path);
        ENSURE(file_make_dirs(parent, &(struct error){0}));
        AUTO(fd_close) int fd = open(path, O_WRONLY | O_CREAT, 0600);
        ENSURE(fd_write_all(fd, text.data, text.length));
    }
}

static void read_task(struct ledger *ledger, const struct history *history)
{
    AUTO(str_free) char *result = outputs_result_path(ledger, history->id);
    ENSURE(!strstr(result, "/../") && !str_ends(result, "/.."));
    ENSURE(history->status < STATUS_COUNT && ledger_find(ledger, history->id) == history);
    for (const struct attempt *attempt = history->last; attempt; attempt = attempt->previous) {
        AUTO(strbuf_free) struct strbuf log = {0};
        AUTO(error_clear) struct error err = {0};
        ENSURE(!attempt->previous || attempt->previous->n < attempt->n);
        ledger_start_record(ledger, attempt);
        if (!streams_tail(ledger, history, attempt, STREAM_STDOUT, 64, &log, &err))
            ensure_explained(&err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char dir[] = "/tmp/snug-fuzz-XXXXXX";
    AUTO(error_clear) struct error err = {0};
    AUTO(tasklist_free) struct tasklist tasks = {0};
    const char *text = size ? (const char *)data : "";
    ENSURE(mkdtemp(dir));
    write_files(dir, text, text + size);
    AUTO(ledger_free) struct ledger *ledger = ledger_open(dir, "c", &err);
    if (ledger) {
        tasks_load(ledger, &tasks);
        ENSURE(tasks.count >= ledger_count(ledger));
        for (size_t i = 0; i < ledger_count(ledger); i++)
            read_task(ledger, ledger_at(ledger, i));
    } else {
        ensure_explained(&err);
    }
    ENSURE(safe_remove(AT_FDCWD, dir));
    return 0;
}
