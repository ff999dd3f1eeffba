#include "report/learned.h"

#include "base/show.h"
#include "base/text.h"
#include "policy/relation.h"

enum { FIRST_WAVE = 3 };

void learned_print(const struct lesson *lesson, const char *indent, FILE *stream)
{
    if (!lesson_is_worth_telling(lesson))
        return;
    AUTO(str_free) char *formula = relation_formula(lesson);
    AUTO(strbuf_free) struct strbuf quoted = {0};
    text_add_quoted(&quoted, formula);
    AUTO(str_free) char *printable = text_printable(quoted.data);
    fprintf(stream, "%slearned from %zu tasks: --mem %s\n", indent, lesson->count, printable);
    if (lesson->is_auto || !lesson_had_limits(lesson))
        return;
    double saving = relation_saving(lesson, FIRST_WAVE);
    if (saving >= 0.01)
        fprintf(stream,
                "%s--mem auto would have saved %.0f%% of the memory-time that they reserved\n",
                indent, MIN(100 * saving, 99));
    else
        fprintf(stream, "%s--mem auto would have saved nothing on them\n", indent);
}
