#include "plan/piped_inputs.h"

#include "base/json.h"
#include "input/piped.h"
#include "store/private_files.h"
#include "store/tasks.h"

/* Whether each task is one word of standard input. */
static bool is_plain(const struct json *settings)
{
    static const char *const others[] = {"inputs", "has_words", "list",  "table",
                                         "vary",   "chunk",     "gather"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        if (json_get(settings, others[i]))
            return false;
    return settings != NULL;
}

/* Runs with one task list share the file. Its name begins with no run's number. */
static char *file_name(const struct header *header)
{
    return str_printf("piped.%s", header->tasks);
}

void piped_inputs_save(const struct ledger *ledger, const struct header *header)
{
    AUTO(json_free) struct json *settings = json_try_parse(header->settings);
    AUTO(strbuf_free) struct strbuf saved = {0};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *name = file_name(header);
    if (!is_plain(settings))
        piped_save(&saved);
    if (saved.length)
        private_file_write(ledger_rundir(ledger), name, saved.data, saved.length, false, &ignored);
}

static bool restore_words(struct ledger *ledger, const struct header *header, char separator)
{
    AUTO(tasklist_free) struct tasklist tasks = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!tasks_load_list(ledger, header->tasks, &tasks))
        return false;
    for (size_t i = 0; i < tasks.count; i++) {
        strbuf_puts(&text, tasks.items[i].input ?: tasks.items[i].id);
        strbuf_putc(&text, separator);
    }
    piped_keep("-", &text);
    return true;
}

static bool names_a_pipe(const struct json *settings)
{
    const struct json *lists = json_get(settings, "list");
    const char *table = json_string(json_get(settings, "table"));
    for (size_t i = 0; json_string(json_at(lists, i)); i++)
        if (piped_is_pipe(json_string(json_at(lists, i))))
            return true;
    return table && piped_is_pipe(table);
}

bool piped_inputs_restore(struct ledger *ledger, const struct header *header, struct error *err)
{
    AUTO(json_free) struct json *settings = json_try_parse(header->settings);
    AUTO(strbuf_free) struct strbuf saved = {0};
    AUTO(error_clear) struct error missing = {0};
    AUTO(str_free) char *name = file_name(header);
    bool restored;
    if (is_plain(settings)) {
        restored = restore_words(ledger, header, json_get(settings, "null") ? '\0' : '\n');
    } else {
        restored = private_file_read(ledger_rundir(ledger), name, &saved, &missing);
        piped_load(&saved);
        restored |= !names_a_pipe(settings);
    }
    if (restored)
        return true;
    error_hint(err, "repeat the 'snug run' command, with its pipe");
    return error_set(err, "the inputs of '%s' came through a pipe, and their record is lost",
                     ledger_name(ledger));
}
