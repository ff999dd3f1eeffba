#include "command/placeholder.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/show.h"
#include "base/text.h"
#include "os/file.h"

static const char *const built_in[] = {
    [PLACE_INPUT] = "",        [PLACE_STEM] = ".",          [PLACE_BASE] = "/",
    [PLACE_DIR] = "//",        [PLACE_BASE_STEM] = "/.",    [PLACE_ID] = "id",
    [PLACE_ROW] = "row",       [PLACE_ATTEMPT] = "attempt", [PLACE_OUT] = "out",
    [PLACE_MEM] = "mem",       [PLACE_MEM_MB] = "mem_mb",   [PLACE_CHECKPOINT] = "checkpoint",
    [PLACE_MEM_GB] = "mem_gb", [PLACE_TIME] = "time",       [PLACE_CPUS] = "cpus",
    [PLACE_RANKS] = "ranks",   [PLACE_NODES] = "nodes",
};

/* What other tools call them. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    {"input", ""},     {"file", ""},      {"./", "/."},        {"output", "out"},
    {"outdir", "out"}, {"memory", "mem"}, {"threads", "cpus"}, {"cores", "cpus"},
};

static bool find_built_in(const char *name, size_t from, size_t to, struct placeholder *found)
{
    for (size_t i = from; i < to; i++) {
        found->kind = (enum placeholder_kind)i;
        if (str_equal(name, built_in[i]))
            return true;
    }
    return false;
}

bool placeholder_find(const char *name, const struct template_options *options,
                      struct placeholder *found)
{
    if (find_built_in(name, 0, PLACE_RANKS, found))
        return true;
    found->kind = PLACE_NAME;
    if (options->names && strvec_has(options->names, name))
        return true;
    found->kind = PLACE_COLUMN;
    found->column = options->columns ? task_find_column(options->columns, name) : -1;
    return found->column >= 0 || find_built_in(name, PLACE_RANKS, ARRAY_LEN(built_in), found);
}

static void offer_all(struct nearest *search, const struct strvec *names)
{
    for (size_t i = 0; names && i < names->count; i++)
        nearest_offer(search, names->items[i]);
}

const char *placeholder_nearest(const char *name, const struct template_options *options)
{
    AUTO(str_free) char *copy = str_dup(name);
    struct nearest search = {.typed = str_trim(copy)};
    for (size_t i = 0; i < ARRAY_LEN(synonyms); i++)
        if (str_equal(name, synonyms[i].theirs))
            return synonyms[i].ours;
    /* awk's {n++} and the {3} of a regular expression are no mistakes. */
    if (!isalpha((unsigned char)search.typed[0]) || strpbrk(search.typed, "$,+=;:(\"'"))
        return NULL;
    offer_all(&search, options->columns);
    offer_all(&search, options->names);
    for (size_t i = PLACE_ID; i < ARRAY_LEN(built_in); i++)
        nearest_offer(&search, built_in[i]);
    return search.best;
}

bool placeholder_is_input(const struct placeholder *placeholder)
{
    return placeholder->kind <= PLACE_BASE_STEM;
}

bool placeholder_is_result(const struct placeholder *placeholder)
{
    return placeholder->kind == PLACE_NAME && str_ends(placeholder->name, ".out");
}

bool placeholder_check_request(const struct placeholder *placeholder, const struct request *request,
                               struct error *err)
{
    enum placeholder_kind kind = placeholder->kind;
    bool lacks_mem = kind >= PLACE_MEM && kind <= PLACE_MEM_GB && !request->mem_bytes;
    if (!lacks_mem && (kind != PLACE_TIME || request->time_s))
        return true;
    error_hint(err, "set one, as in %s, or write {{%s}} for the text itself",
               lacks_mem ? "--mem 2G" : "--time 1h", placeholder->name);
    return error_set(err, "{%s} has no value, because there is no %s limit", placeholder->name,
                     lacks_mem ? "memory" : "time");
}

static void add_path(struct strbuf *out, const char *path, const struct placeholder_scope *scope)
{
    if (!path)
        return;
    if (scope->start_dir && path[0] && path[0] != '/') {
        strbuf_puts(out, scope->start_dir);
        path += str_starts(path, "./") ? 2 : 0;
    }
    strbuf_puts(out, path);
}

/* The leading dot of a hidden file starts no suffix. */
static size_t length_without_suffix(const char *path)
{
    const char *base = path_base(path);
    const char *dot = strrchr(base + strspn(base, "."), '.');
    return dot ? (size_t)(dot - path) : strlen(path);
}

static void add_input(struct strbuf *out, enum placeholder_kind kind, const struct task *task,
                      const struct placeholder_scope *scope)
{
    AUTO(strbuf_free) struct strbuf absolute = {0};
    const char *path = task->input ? task->input : "";
    if (task->piece) { /* it has no file yet, so this is only to be shown */
        AUTO(str_free) char *name = piece_file_name(task->input, task->piece);
        strbuf_printf(&absolute, "$TMPDIR/%s", name);
        path = absolute.data;
    } else if (scope->start_dir && task->kind != TASK_WORD) {
        add_path(&absolute, path, scope);
        path = strbuf_text(&absolute);
    }
    if (kind == PLACE_BASE || kind == PLACE_BASE_STEM)
        path = path_base(path);
    if (kind == PLACE_DIR) {
        AUTO(str_free) char *dir = path_dir(path);
        strbuf_puts(out, dir);
    } else if (kind == PLACE_STEM || kind == PLACE_BASE_STEM) {
        strbuf_add(out, path, length_without_suffix(path));
    } else {
        strbuf_puts(out, path);
    }
}

static int64_t number_for(enum placeholder_kind kind, const struct template_values *values)
{
    switch (kind) {
    case PLACE_MEM:
        return values->request.mem_bytes;
    case PLACE_MEM_MB:
        return MAX(values->request.mem_bytes / MIB, 1);
    case PLACE_MEM_GB:
        return MAX(values->request.mem_bytes / GIB, 1); /* many programs read 0 as no limit */
    case PLACE_TIME:
        return values->request.time_s;
    case PLACE_CPUS:
        return values->request.cpus;
    case PLACE_RANKS:
        return MAX(values->request.ranks, 1);
    case PLACE_NODES:
        return request_nodes(&values->request);
    default:
        return values->attempt;
    }
}

static bool add_named(struct strbuf *out, const struct placeholder *placeholder,
                      const struct placeholder_scope *scope, const struct template_values *values,
                      struct error *err)
{
    bool is_column = placeholder->kind == PLACE_COLUMN;
    const char *name = is_column ? scope->columns.items[placeholder->column] : placeholder->name;
    const char *value = values->names ? pairs_get(values->names, name) : NULL;
    if (is_column && values->task->cells && (!value || !str_equal(name, placeholder->name)))
        value = values->task->cells[placeholder->column];
    if (!value)
        return error_set(err, "{%s} has no value for '%s'", placeholder->name, values->task->id);
    if (!is_column && str_ends(name, ".out"))
        add_path(out, value, scope);
    else
        strbuf_puts(out, value);
    return true;
}

bool placeholder_add_value(struct strbuf *out, const struct placeholder *placeholder,
                           const struct placeholder_scope *scope,
                           const struct template_values *values, struct error *err)
{
    enum placeholder_kind kind = placeholder->kind;
    if (!placeholder_check_request(placeholder, &values->request, err))
        return false;
    if (kind == PLACE_COLUMN || kind == PLACE_NAME)
        return add_named(out, placeholder, scope, values, err);
    if (placeholder_is_input(placeholder))
        add_input(out, kind, values->task, scope);
    else if (kind == PLACE_ID)
        strbuf_puts(out, values->task->id);
    else if (kind == PLACE_ROW)
        task_add_row(out, values->task, &scope->columns);
    else if (kind == PLACE_OUT || kind == PLACE_CHECKPOINT)
        add_path(out, kind == PLACE_OUT ? values->out : values->checkpoint, scope);
    else if (kind == PLACE_START)
        strbuf_puts(out, scope->start_dir);
    else
        strbuf_printf(out, "%" PRId64, number_for(kind, values));
    return true;
}

void placeholder_list_free(struct placeholder_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
}

void placeholder_add_hole(struct placeholder_list *list, struct shell_text *word,
                          struct placeholder placeholder)
{
    shell_text_add(word, SHELL_HOLE(list->count));
    *ARRAY_PUSH(list->items, list->count) = placeholder;
}

char *placeholder_as_written(const struct placeholder_list *list, const struct shell_text *word,
                             size_t start, size_t end)
{
    struct strbuf out = {0};
    for (size_t i = start; i < end; i++) {
        shell_unit unit = word->units[i];
        if (unit > 0)
            strbuf_putc(&out, (char)unit);
        else if (list->items[SHELL_HOLE_INDEX(unit)].name)
            strbuf_printf(&out, "{%s}", list->items[SHELL_HOLE_INDEX(unit)].name);
    }
    return strbuf_take(&out);
}
