#include "report/byhand.h"

#include <inttypes.h>

#include "base/file.h"
#include "report/paste.h"
#include "report/terminal.h"
#include "store/outputs.h"

static const char scratch[] = "snug-by-hand";

static char *replace_all(const char *word, const char *old, const char *new)
{
    struct strbuf out = {0};
    for (const char *at; (at = strstr(word, old)); word = at + strlen(old))
        strbuf_printf(&out, "%.*s%s", (int)(at - word), word, new);
    strbuf_puts(&out, word);
    return strbuf_take(&out);
}

/* The attempt saw its {out} under the run directory as it was named then: absolute, or as given. */
static void add_command(struct strbuf *out, const struct strvec *command, const char *const *dirs,
                        const char *within, const char *instead)
{
    for (size_t i = 0; i < command->count; i++) {
        AUTO(str_free) char *word = str_dup(command->items[i]);
        for (const char *const *dir = dirs; *dir; dir++) {
            AUTO(str_free) char *path = path_join(*dir, within);
            AUTO(str_free) char *in_quotes = replace_all(path, "'", "'\\''");
            str_set(&word, replace_all(word, path, instead));
            str_set(&word, replace_all(word, in_quotes, instead));
        }
        paste_add_words(out, &word, 1);
    }
}

static void add_variable(struct strbuf *out, const char *name, const char *value)
{
    strbuf_printf(out, "%s%s=", out->length ? " " : "", name);
    terminal_add_word(out, value);
}

static void add_amount(struct strbuf *out, const char *name, int64_t value)
{
    AUTO(str_free) char *text = str_printf("%" PRId64, value);
    if (value)
        add_variable(out, name, text);
}

static void add_environment(struct strbuf *out, const char *id, const struct attempt *attempt)
{
    add_variable(out, "SNUG_ID", id);
    add_amount(out, "SNUG_ATTEMPT", attempt->n);
    add_amount(out, "SNUG_MEM", attempt->request.mem_bytes);
    add_amount(out, "SNUG_TIME", attempt->request.time_s);
    add_amount(out, "SNUG_CPUS", attempt->request.cpus);
    add_amount(out, "OMP_NUM_THREADS", attempt->request.cpus);
}

/* Their values may be secrets, so they were not recorded. */
static void add_missing_variables(struct strbuf *out, const struct json *env)
{
    for (size_t i = 0; i < json_count(env); i++) {
        const char *name = json_string(json_get(json_at(env, i), "name"));
        terminal_add(out, false, TINT_NONE, "%s%s", i ? ", " : " # first set ", name ? name : "?");
    }
}

static void add_step(struct strbuf *out, const char *program, const char *dir)
{
    strbuf_printf(out, "%s%s ", out->length ? " " : "", program);
    terminal_add_word(out, dir);
    strbuf_puts(out, " &&");
}

char *byhand_command(struct ledger *ledger, const char *id, const struct attempt *attempt)
{
    const struct header *header = view_runner_header(ledger, attempt->origin->runner);
    AUTO(json_free) struct json *settings = view_settings_of(header);
    if (!header || !header->cwd || json_get(settings, "worker") || json_get(settings, "python"))
        return NULL;
    AUTO(place_free) struct place place = outputs_place(ledger, id, attempt->n);
    AUTO(str_free) char *path = outputs_out_path(&place);
    AUTO(str_free) char *within = str_printf("%s%s", ledger->name, path + strlen(place.root));
    AUTO(str_free) char *given = json_dup_bytes(json_get(settings, "dir"));
    const char *dirs[] = {header->run_dir, given ? given : "snug-run", NULL};
    const struct event *record = ledger_start_record(ledger, attempt);
    if (!record || !record->start.command.count)
        return NULL;

    bool cd_out = json_is_true(json_get(settings, "cd_out"));
    struct strbuf out = {0};
    if (!ledger_started_here(ledger))
        add_step(&out, "cd", header->cwd);
    if (attempt->has_out)
        add_step(&out, "mkdir -p", scratch);
    if (cd_out)
        add_step(&out, "cd", scratch);
    add_environment(&out, id, attempt);
    add_command(&out, &record->start.command, dirs, within, cd_out ? "." : scratch);
    strbuf_puts(&out, cd_out ? "; cd .." : "");
    add_missing_variables(&out, json_get(settings, "env"));
    return strbuf_take(&out);
}
