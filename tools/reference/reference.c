#include "reference.h"

void reference_add_escaped(struct strbuf *out, const char *text, const char *special,
                           const char *escape)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            strbuf_puts(out, escape);
        strbuf_putc(out, *text);
    }
}
