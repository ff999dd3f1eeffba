#include "learn/samples.h"

#include "base/show.h"

enum { MIN_EXAMPLES = 5 };

bool samples_had_limits(const struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++)
        if (samples->examples[i].request_bytes <= 0)
            return false;
    return true;
}

bool samples_are_worth_showing(const struct samples *samples)
{
    bool some_large = false;
    for (size_t i = 0; i < samples->count; i++)
        some_large |= samples->examples[i].need_bytes > 32 * MIB;
    return samples->count >= MIN_EXAMPLES && (some_large || samples_had_limits(samples));
}

void samples_free(struct samples *samples)
{
    free(samples->feature);
    free(samples->examples);
    *samples = (struct samples){0};
}
