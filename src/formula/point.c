/* Shows a formula in an error, with a caret under the fault. */
#include <ctype.h>

#include "base/text.h"
#include "formula/formula.h"

enum { CONTEXT_BYTES = 70 };

/* Adds text[from, to) to the line, and one `mark` for each of its characters to the carets. */
static void add_part(struct strbuf *line, struct strbuf *carets, const char *text, size_t from,
                     size_t to, char mark)
{
    while (from < to) {
        size_t step = text_utf8_length(text + from, to - from);
        if (!step || iscntrl((unsigned char)text[from]))
            strbuf_putc(line, isspace((unsigned char)text[from]) ? ' ' : '?');
        else
            strbuf_add(line, text + from, step);
        if (mark)
            strbuf_putc(carets, mark);
        from += step ? step : 1;
    }
}

void formula_point(const struct formula *formula, size_t at, size_t length, struct error *err)
{
    const char *text = formula->text;
    size_t end = at + MIN(length, 2 * CONTEXT_BYTES), total = strlen(text);
    size_t from = at > CONTEXT_BYTES ? at - CONTEXT_BYTES : 0, to = MIN(total, end + CONTEXT_BYTES);
    AUTO(strbuf_free) struct strbuf line = {0}, carets = {0};
    AUTO(str_free) char *head = str_printf("  %s: %s", formula->label, from ? "..." : "");
    add_part(&line, &carets, head, 0, strlen(head), ' ');
    add_part(&line, &carets, text, from, at, ' ');
    add_part(&line, &carets, text, at, end, '^');
    add_part(&line, &carets, text, end, to, 0);
    error_where(err, "%s\n%s%s\n%s%s", formula->where, line.data, to < total ? "..." : "",
                carets.data, length ? "" : "^");
}

bool formula_error(const struct fault *fault, struct error *err)
{
    if (fault->formula)
        formula_point(fault->formula, fault->at, fault->length, err);
    if (fault->hint)
        error_hint(err, "%s", fault->hint);
    return error_set(err, "%s", fault->what);
}
