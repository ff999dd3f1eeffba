#include "report/secrets.h"

#include <ctype.h>

#include "report/terminal.h"
#include "store/private_files.h"

enum { MIN_LONG_BYTES = 4, MIN_WORD_BYTES = 8 };

struct secrets {
    struct strvec values;
    bool some_are_unknown;
};

static void add_value(struct secrets *secrets, const char *start, size_t length, size_t min_bytes)
{
    AUTO(str_free) char *copy = str_ndup(start, length);
    const char *value = str_trim(copy);
    if (strlen(value) >= min_bytes && !strvec_has(&secrets->values, value))
        strvec_push(&secrets->values, value);
}

/* Adds the parts between `separators`, and between bytes that a page shows as escapes. */
static void add_parts(struct secrets *secrets, const char *value, const char *separators,
                      size_t min_bytes)
{
    const char *end = strchr(value, '\0');
    for (const char *at = value, *start = value; at <= end;) {
        size_t step = strchr(separators, *at) ? 0 : terminal_visible_length(at, (size_t)(end - at));
        if (!step)
            add_value(secrets, start, (size_t)(at - start), min_bytes);
        at += MAX(step, 1);
        start = step ? start : at;
    }
}

/* Adds a variable's value, and its parts, to what is masked. A value may show in parts: a key line
 * by line, "Bearer TOKEN" without its first word, a value with quotes escaped, or with a
 * placeholder filled in. */
static void add_setting(struct secrets *secrets, const char *setting)
{
    const char *value = strchr(setting, '=');
    if (!value++)
        return;
    add_value(secrets, value, strlen(value), 1);
    add_parts(secrets, value, "{}", MIN_LONG_BYTES);
    add_parts(secrets, value, "{} \"'\\", MIN_WORD_BYTES);
}

static void add_runs(struct secrets *secrets, const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        AUTO(strvec_free) struct strvec settings = {0};
        private_file_read_words(ledger_rundir(ledger), run->origin.run_number, "env", &settings);
        for (size_t k = 0; k < settings.count; k++)
            add_setting(secrets, settings.items[k]);
        AUTO(json_free) struct json *given = view_settings_of(run->header);
        secrets->some_are_unknown |= !settings.count && json_count(json_get(given, "env"));
    }
}

struct secrets *secrets_of(const struct views *views)
{
    struct secrets *secrets = xcalloc(1, sizeof *secrets);
    for (size_t i = 0; i < views->count; i++)
        add_runs(secrets, views->items[i].ledger);
    return secrets;
}

void secrets_free(struct secrets **secrets)
{
    strvec_free(&(*secrets)->values);
    free(STEAL(*secrets));
}

static bool is_word(const char *text, const char *start, const char *end)
{
    return !(start > text && isalnum((unsigned char)start[-1])) && !isalnum((unsigned char)*end);
}

static void mark_whole(const char *text, const char *value, bool *hidden)
{
    size_t length = strlen(value);
    for (const char *at = text; (at = strstr(at, value)); at++)
        if (length >= MIN_LONG_BYTES || is_word(text, at, at + length))
            memset(hidden + (at - text), true, length);
}

/* Long lines are cut at either end, with or without dots, and so is a value that lies there. */
static void mark_cut(const char *text, const char *value, bool *hidden)
{
    size_t text_length = strlen(text), length = strlen(value);
    for (size_t at = 0; at <= text_length; at++) {
        bool ends = !text[at] || text[at] == '\n' || str_starts(text + at, "...");
        bool begins = !at || (at >= 3 && str_starts(text + at - 3, "..."));
        for (size_t n = MIN_LONG_BYTES; (ends || begins) && n < length; n++) {
            if (ends && n <= at && memcmp(text + at - n, value, n) == 0)
                memset(hidden + at - n, true, n);
            if (begins && str_starts(text + at, value + length - n))
                memset(hidden + at, true, n);
        }
    }
}

/* All values are looked for before any is replaced, since they may overlap. */
static char *mask(const struct secrets *secrets, const char *text, bool is_output)
{
    if (!text || !secrets->values.count)
        return str_dup(text);
    AUTO(ptr_free) bool *hidden = xcalloc(strlen(text) + 1, sizeof *hidden);
    for (size_t i = 0; i < secrets->values.count; i++) {
        const char *value = secrets->values.items[i];
        if (is_output || strlen(value) >= MIN_LONG_BYTES)
            mark_whole(text, value, hidden);
        if (is_output)
            mark_cut(text, value, hidden);
    }
    struct strbuf masked = {0};
    for (size_t at = 0; text[at]; at++) {
        if (!hidden[at])
            strbuf_putc(&masked, text[at]);
        else if (!hidden[at + 1])
            strbuf_puts(&masked, "***");
    }
    return strbuf_take(&masked);
}

char *secrets_mask(const struct secrets *secrets, const char *text)
{
    return mask(secrets, text, false);
}

char *secrets_mask_output(const struct secrets *secrets, const char *text)
{
    if (text && *text && secrets->some_are_unknown)
        return str_dup("(left out: only the run's owner can mask its --env values)");
    return mask(secrets, text, true);
}
