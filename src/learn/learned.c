#include "learn/learned.h"

#include "base/show.h"
#include "base/text.h"
#include "learn/relation.h"

enum { FIRST_WAVE = 3 };

void learned_print(const struct samples *samples, const char *indent, FILE *stream)
{
    if (!samples_are_worth_showing(samples))
        return;
    AUTO(str_free) char *formula = relation_formula(samples);
    AUTO(strbuf_free) struct strbuf quoted = {0};
    text_add_quoted(&quoted, formula);
    AUTO(str_free) char *printable = text_printable(quoted.data);
    fprintf(stream, "%slearned from %zu tasks: --mem %s\n", indent, samples->count, printable);
    if (samples->is_auto || !samples_had_limits(samples))
        return;
    double saving = relation_saving(samples, FIRST_WAVE);
    if (saving >= 0.01)
        fprintf(stream,
                "%sin a replay, --mem auto would have saved %.0f%% of the memory-time that they "
                "reserved\n",
                indent, MIN(100 * saving, 99));
    else
        fprintf(stream, "%sin a replay, --mem auto would have saved nothing on them\n", indent);
}
