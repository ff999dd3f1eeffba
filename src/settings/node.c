/* Looking into a document, and pointing at what is wrong in it. */
#include <ctype.h>

#include "base/text.h"
#include "settings/document.h"
#include "settings/value.h"

enum { EXCERPT_BEFORE = 60, EXCERPT_WIDTH = 100 };

const struct node *node_get(const struct node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i++)
        if (str_equal(map->members[i].key->text, key))
            return map->members[i].value;
    return NULL;
}

char *node_place(const struct node *node)
{
    return str_printf("%s:%u:%u", node->document->path, node->line, node->column);
}

static const char *find_line(const char *text, uint32_t line)
{
    for (; line > 1 && *(text += strcspn(text, "\r\n")); line--)
        text += str_starts(text, "\r\n") ? 2 : 1;
    return text;
}

/* What pasting from a web page leaves. libyaml notices it up to a line late. */
static void note_pasted(const struct node *node, struct error *err)
{
    for (uint32_t line = MAX(node->line, 2) - 1; line <= node->line; line++) {
        const char *text = find_line(strbuf_text(&node->document->text), line);
        if (memmem(text, strcspn(text, "\r\n"), "\xc2\xa0", 2))
            error_note(err, "line %u has a no-break space (U+00A0): retype it as a space", line);
        if (str_starts(text, "```"))
            error_note(err, "line %u is a Markdown fence: remove it", line);
    }
}

void node_blame(const struct node *node, struct error *err)
{
    str_set(&err->where, node_place(node));
    const char *at = find_line(strbuf_text(&node->document->text), node->line);
    const char *end = at + strcspn(at, "\r\n");
    uint32_t first = node->column > EXCERPT_BEFORE ? node->column - EXCERPT_BEFORE : 1;
    AUTO(strbuf_free) struct strbuf excerpt = {0};
    for (uint32_t column = 1; at < end && column < first + EXCERPT_WIDTH; column++) {
        size_t step = MAX(text_utf8_length(at, (size_t)(end - at)), 1);
        if (column >= first)
            strbuf_add(&excerpt, *at == '\t' ? " " : at, step);
        at += step;
    }
    if (excerpt.length)
        error_note(err, "  %s\n  %*s^", excerpt.data, (int)(node->column - first), "");
    note_pasted(node, err);
}

bool node_expect(const struct node *node, enum node_kind kind, const char *what, struct error *err)
{
    static const char *const names[] = {
        [NODE_NULL] = "empty",
        [NODE_TEXT] = "one value",
        [NODE_LIST] = "a list",
        [NODE_MAP] = "a mapping of keys to values",
    };
    if (node->kind == kind || (node->kind == NODE_NULL && kind != NODE_TEXT))
        return true;
    if (node->kind == NODE_NULL) {
        error_hint(err, "give it a value, or remove it; for that very text, write \"%s\"",
                   node->text);
        return node_refuse(node, err, "'%s' has no value", what);
    }
    if (kind == NODE_TEXT && node->braces)
        error_hint(err, "a value that starts with %c needs quotes around it, as in \"%s\"",
                   node->kind == NODE_MAP ? '{' : '[',
                   node->kind == NODE_MAP ? "{out}/result.txt" : "[ab]*.txt");
    if (kind == NODE_MAP && node->kind == NODE_TEXT && strchr(node->text, ':'))
        error_hint(err, "a key's colon needs a space after it");
    return node_refuse(node, err, "'%s' must be %s, not %s", what, names[kind], names[node->kind]);
}

bool node_refuse_key(const struct node *key, const struct strvec *known, const char *otherwise,
                     struct error *err)
{
    struct nearest near = {.typed = key->text + strspn(key->text, "-")};
    const char *partial = NULL;
    for (size_t i = 0; i < known->count; i++) {
        const char *name = known->items[i];
        nearest_offer(&near, name);
        if (!partial && strlen(near.typed) >= 3 && strlen(name) >= 3 &&
            (str_starts(near.typed, name) || str_starts(name, near.typed)))
            partial = name;
    }
    if (strchr(key->text, ':'))
        error_hint(err, "a key's colon needs a space after it");
    else if (near.best || partial)
        error_hint(err, "did you mean '%s'?", near.best ? near.best : partial);
    else
        error_hint(err, "%s", otherwise);
    return node_refuse(key, err, "unknown key '%s'", key->text);
}

bool node_check_keys(const struct node *map, const char *keys, struct error *err)
{
    AUTO(strvec_free) struct strvec known = {0};
    strvec_split(&known, keys, '|');
    for (size_t i = 0; i < map->count; i++) {
        if (strvec_has(&known, map->members[i].key->text))
            continue;
        AUTO(str_free) char *list = strvec_join(&known, ", ");
        AUTO(str_free) char *otherwise = str_printf("the keys here are: %s", list);
        return node_refuse_key(map->members[i].key, &known, otherwise, err);
    }
    return true;
}

static bool is_plain(const char *text)
{
    const char *c = text;
    while (isalnum((unsigned char)*c) || (*c && strchr("_-.", *c)))
        c++;
    return !*c && isalpha((unsigned char)*text) &&
           choice_index("null|true|false|yes|no|on|off|y|n", text) < 0;
}

void document_add_text(struct strbuf *out, const char *text)
{
    if (is_plain(text)) {
        strbuf_puts(out, text);
        return;
    }
    strbuf_putc(out, '"');
    for (const char *end = text + strlen(text); text < end;) {
        size_t step = text_utf8_length(text, (size_t)(end - text));
        uint32_t point = (unsigned char)*text & (step > 1 ? 0x7fU >> step : 0xffU);
        for (size_t i = 1; i < step; i++)
            point = point << 6 | (text[i] & 0x3f);
        if (point == '"' || point == '\\')
            strbuf_printf(out, "\\%c", (int)point);
        else if (point >= ' ' && point < 0x7f)
            strbuf_putc(out, (char)point);
        else
            strbuf_printf(out, point > 0xffff ? "\\U%08x" : "\\u%04x", point);
        text += MAX(step, 1);
    }
    strbuf_putc(out, '"');
}
