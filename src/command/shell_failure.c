#include "command/shell_failure.h"

#include "base/text.h"
#include "command/shell_strict.h"
#include "os/file.h"

enum { SHOWN_BYTES = 80, STATUS_SIGPIPE = 141 };

void shell_parts_free(struct shell_parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        strvec_free(&parts->pipelines[i]);
    free(parts->pipelines);
    *parts = (struct shell_parts){0};
}

/* Removes the last line that has the mark, and returns what follows the mark. */
static char *take_line(struct strbuf *log)
{
    static const char mark[] = SHELL_FAILURE_MARK;
    if (!log->length)
        return NULL;
    char *found = NULL, *end = log->data + log->length;
    for (char *at = log->data; (at = memmem(at, (size_t)(end - at), mark, strlen(mark))); at++)
        if (at[strlen(mark)] != '$') /* else set -v has shown the script */
            found = at;
    char *line_end = found ? memchr(found, '\n', (size_t)(end - found)) : NULL;
    if (!line_end)
        return NULL;
    char *rest = str_ndup(found + strlen(mark), (size_t)(line_end - found) - strlen(mark));
    memmove(found, line_end + 1, (size_t)(end - line_end - 1));
    strbuf_resize(log, log->length - (size_t)(line_end + 1 - found));
    return rest;
}

/* Removes all such lines, and returns the rest of the first, which is the cause. */
static char *take_first_line(struct strbuf *log)
{
    char *line = NULL;
    for (char *earlier; (earlier = take_line(log));)
        str_set(&line, earlier);
    return line;
}

static bool runs_grep(const char *command)
{
    static const char separators[] = " \t\n|;&()`\"";
    for (const char *at = command; *(at += strspn(at, separators)); at += strcspn(at, separators)) {
        AUTO(str_free) char *word = str_ndup(at, strcspn(at, separators));
        if (str_ends(word, "grep") || str_equal(path_base(word), "rg"))
            return true;
    }
    return false;
}

static const char *hint_for(const char *command, long status, bool writes_to_pipe,
                            const struct strbuf *log)
{
    static const char python_says[] = "BrokenPipeError";
    if (status == 1 && runs_grep(command))
        return "grep exits 1 when it finds nothing; to allow that, write "
               "{ grep ... || [ $? = 1 ]; }";
    if (status == 1 && *command == '[')
        return "the test said no; if it guards an optional step, write if [ ... ]; then ...; fi";
    if (writes_to_pipe && memmem(strbuf_text(log), log->length, python_says, strlen(python_says)))
        return "Python fails with a broken pipe when its reader stops early; read to the end, as "
               "sed -n 1,5p does, or call signal.signal(signal.SIGPIPE, signal.SIG_DFL)";
    if (status == STATUS_SIGPIPE && str_starts(command, "eval "))
        return "within eval, a reader that stops early fails its pipeline; use bash -c";
    if (status == STATUS_SIGPIPE && str_starts(command, "tee "))
        return "its reader stopped early, so its file is cut short; write tee -p";
    return NULL;
}

static void add_command(struct strbuf *out, const char *command)
{
    size_t length = strcspn(command, "\n");
    if (length > SHOWN_BYTES)
        for (length = SHOWN_BYTES; length && (command[length] & 0xc0) == 0x80;)
            length--;
    strbuf_puts(out, out->length ? " and '" : "in '");
    text_add_printable(out, command, length);
    strbuf_puts(out, command[length] ? "...'" : "'");
}

char *shell_failure_take(const struct shell_parts *parts, struct strbuf *log)
{
    AUTO(str_free) char *line = parts->count ? take_first_line(log) : NULL;
    char *at = line;
    size_t index = line ? strtoul(line, &at, 10) : 0;
    if (at == line || *at++ != ':' || index >= parts->count)
        return NULL;
    const struct strvec *commands = &parts->pipelines[index];
    AUTO(strbuf_free) struct strbuf words = {0};
    const char *hint = NULL;
    /* Statuses of another number are those of a pipeline within the part, as in eval. */
    size_t statuses = 0;
    for (const char *space = at; (space = strchr(space, ' ')); space++)
        statuses++;
    for (size_t i = 0; i < commands->count; i++) {
        long status = statuses == commands->count ? strtol(at, &at, 10) : -1;
        if (!status)
            continue;
        if (!words.length) /* a later one may have failed only for want of input */
            hint = hint_for(commands->items[i], status, i + 1 < commands->count, log);
        add_command(&words, commands->items[i]);
    }
    if (hint)
        strbuf_printf(&words, " (%s)", hint);
    return words.length ? strbuf_take(&words) : NULL;
}

bool shell_failure_is_kill(const struct strbuf *log)
{
    AUTO(strbuf_free) struct strbuf copy = {0};
    strbuf_add(&copy, strbuf_text(log), log->length);
    AUTO(str_free) char *line = take_first_line(&copy);
    return line && strstr(line, " 137");
}
