#include "model/lesson.h"

#include "base/show.h"

enum { FEWEST_EXAMPLES = 5 };

bool lesson_had_limits(const struct lesson *lesson)
{
    for (size_t i = 0; i < lesson->count; i++)
        if (lesson->examples[i].request_bytes <= 0)
            return false;
    return true;
}

bool lesson_is_worth_telling(const struct lesson *lesson)
{
    bool some_large = false;
    for (size_t i = 0; i < lesson->count; i++)
        some_large |= lesson->examples[i].need_bytes > 32 * MIB;
    return lesson->count >= FEWEST_EXAMPLES && (some_large || lesson_had_limits(lesson));
}

void lesson_free(struct lesson *lesson)
{
    free(lesson->feature);
    free(lesson->examples);
    *lesson = (struct lesson){0};
}
