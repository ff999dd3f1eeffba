#include "plan/table_use.h"

#include <fcntl.h>
#include <unistd.h>

#include "input/cell.h"
#include "input/table.h"
#include "os/file.h"

enum { HEADER_BYTES = 4096 };

/* Whether nothing that the user wrote names a column, and so confirms the header. */
static bool header_is_unused(const struct job_def *def)
{
    const struct spec *spec = def->spec;
    if (!spec->table || spec->table_columns || spec->id || spec->lets.count || spec->probes.count ||
        spec->require.count || command_names_column(def->command))
        return false;
    for (size_t i = 0; i < def->tasks.columns.count; i++)
        if (cell_is_named_in(def->tasks.columns.items[i], command_text(def->command)))
            return false;
    return true;
}

static bool any_has(const struct setting *settings, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (settings[i].text && strcasestr(settings[i].text, text))
            return true;
    return false;
}

/* Whoever writes col.NAME somewhere knows that NAME alone is something else. */
static bool check_hidden_columns(const struct job_def *def, struct error *err)
{
    const struct spec *spec = def->spec;
    AUTO(strvec_free) struct strvec hidden = {0};
    command_hidden_columns(def->command, &hidden);
    for (size_t i = 0; i < hidden.count; i++) {
        const char *name = hidden.items[i];
        AUTO(str_free) char *column = str_printf("col.%s", name);
        if (command_mentions(def->command, column) ||
            any_has(spec->request, RESOURCE_COUNT, column) ||
            any_has(spec->lets.items, spec->lets.count, column))
            continue;
        error_hint(err, "for the column, write {%s}; for snug's value, add --let column=%s", column,
                   column);
        return error_set(err, "{%s} is ambiguous: it is snug's own value, and also a column", name);
    }
    return true;
}

/* Sets `names` to the cells of the first line, if the only input is a file of a table's kind. */
static void read_first_line(const struct spec *spec, struct strvec *names)
{
    const char *path = spec->inputs.count == 1 ? spec->inputs.items[0] : "";
    if (!str_ends(path, ".csv") && !str_ends(path, ".tsv") && !str_ends(path, ".json") &&
        !str_ends(path, ".jsonl"))
        return;
    char text[HEADER_BYTES] = "", *rest = NULL;
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || pread(fd, text, sizeof text - 1, 0) <= 0)
        return;
    if (!strstr(path, ".json"))
        text[strcspn(text, "\r\n")] = '\0';
    static const char separators[] = ",;\t\"{}:\n\xef\xbb\xbf";
    for (char *at = text, *name; (name = strtok_r(at, separators, &rest)); at = NULL)
        strvec_push(names, cell_trim(name));
}

/* In code, as in print(f"{name}") or jq '{name}', the braces may be the program's own. */
static bool is_plain_argument(const struct spec *spec, const char *name)
{
    AUTO(str_free) char *line = strvec_join(&spec->command, " ");
    AUTO(str_free) char *braces = str_printf("{%s}", name);
    return strstr(line, braces) && !strchr(line, '(') && !strstr(line, "jq ");
}

static bool check_table_as_input(const struct job_def *def, const struct strvec *strays,
                                 struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    if (strays->count)
        read_first_line(def->spec, &names);
    for (size_t i = 0; i < strays->count; i++) {
        const char *name = strays->items[i];
        if (!*name || task_find_column(&names, name) < 0 || !is_plain_argument(def->spec, name))
            continue;
        error_hint(err, "for a task of each row, write --table %s; for one task, put it after :::",
                   def->spec->inputs.items[0]);
        return error_set(err, "the file is one task, so {%s} has no value", name);
    }
    return true;
}

bool table_use_check(const struct job_def *def, struct error *err)
{
    AUTO(strvec_free) struct strvec strays = {0};
    command_strays(def->command, &strays);
    return (def->gather || table_check_header(&def->tasks, &strays, err)) &&
           command_check_braces(def->command, err) && check_table_as_input(def, &strays, err) &&
           check_hidden_columns(def, err) &&
           (!header_is_unused(def) || table_check_plain_header(&def->tasks, err));
}
