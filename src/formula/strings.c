#include "formula/strings.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <libgen.h>
#include <pcre2.h>

bool strings_replace(struct strbuf *out, const struct value *args, struct error *err)
{
    const char *text = args[0].text, *old = args[1].text, *found;
    (void)err;
    while (*old && out->length <= FORMULA_MAX_TEXT && (found = strstr(text, old))) {
        strbuf_add(out, text, (size_t)(found - text));
        strbuf_puts(out, args[2].text);
        text = found + strlen(old);
    }
    strbuf_puts(out, text);
    return true;
}

static bool refuse(const char *what, int code, struct error *err)
{
    PCRE2_UCHAR message[160];
    pcre2_get_error_message(code, message, sizeof message);
    return error_set(err, "%s: %s", what, (const char *)message);
}

static pcre2_code *compile(const char *regex, struct error *err)
{
    int code;
    PCRE2_SIZE offset;
    pcre2_code *pattern =
        pcre2_compile((PCRE2_SPTR)regex, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
    if (!pattern)
        refuse("bad pattern", code, err);
    return pattern;
}

bool strings_check_pattern(const char *regex, struct error *err)
{
    pcre2_code *pattern = compile(regex, err);
    pcre2_code_free(pattern);
    return pattern != NULL;
}

/* PCRE2 knows a group only as $1, where sed, R and Python write \1. */
static char *in_pcre_syntax(const char *replacement)
{
    struct strbuf out = {0};
    for (const char *at = replacement; *at; at++) {
        if (at[0] == '\\' && isdigit((unsigned char)at[1]))
            strbuf_printf(&out, "${%c}", *++at);
        else if (at[0] == '\\' && at[1] == '\\')
            strbuf_putc(&out, *++at);
        else
            strbuf_putc(&out, *at);
    }
    return strbuf_take(&out);
}

bool strings_sub(struct strbuf *out, const struct value *args, struct error *err)
{
    pcre2_code *pattern = compile(args[1].text, err);
    if (!pattern)
        return false;
    AUTO(str_free) char *replacement = in_pcre_syntax(args[2].text);
    PCRE2_SIZE length = FORMULA_MAX_TEXT + 1;
    strbuf_reserve(out, length);
    int code = pcre2_substitute(pattern, (PCRE2_SPTR)args[0].text, PCRE2_ZERO_TERMINATED, 0,
                                PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_UNSET_EMPTY, NULL, NULL,
                                (PCRE2_SPTR)replacement, PCRE2_ZERO_TERMINATED,
                                (PCRE2_UCHAR *)out->data + out->length, &length);
    pcre2_code_free(pattern);
    if (code < 0 && code != PCRE2_ERROR_NOMEMORY) {
        error_hint(err, "in the new text, \\1 or $1 is the first group, and $$ a dollar sign");
        return refuse("sub cannot replace the match", code, err);
    }
    strbuf_resize(out, out->length + (code < 0 ? FORMULA_MAX_TEXT + 1 : length));
    return true;
}

bool strings_basename(struct strbuf *out, const struct value *args, struct error *err)
{
    AUTO(str_free) char *path = str_dup(args[0].text);
    (void)err;
    strbuf_puts(out, *path ? basename(path) : "");
    return true;
}

bool strings_dirname(struct strbuf *out, const struct value *args, struct error *err)
{
    AUTO(str_free) char *path = str_dup(args[0].text);
    (void)err;
    strbuf_puts(out, dirname(path));
    return true;
}
