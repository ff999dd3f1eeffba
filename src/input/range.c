#include "input/range.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/str.h"

#define DIGITS "0123456789"
enum { MAX_DIGITS = 18 };

/* One number as written. */
struct bound {
    int64_t digits; /* without the point */
    int whole, decimals, width;
};

bool range_is_meant(const char *text)
{
    const char *start = text + (*text == '-');
    return isdigit((unsigned char)start[*start == '.']) && strstr(text, "..") &&
           !text[strspn(text, DIGITS ".-")];
}

/* Reads a number and the ".." after it, if any. */
static bool read_bound(const char **text, struct bound *bound)
{
    bool is_negative = **text == '-';
    const char *start = *text + is_negative, *end = start + strspn(start, DIGITS);
    size_t whole = (size_t)(end - start), decimals = *end == '.' ? strspn(end + 1, DIGITS) : 0;
    end += decimals ? decimals + 1 : 0;
    bool goes_on = str_starts(end, "..") && end[2];
    if (!whole || whole + decimals > MAX_DIGITS || (*end && !goes_on))
        return false;
    *bound = (struct bound){.whole = (int)whole, .decimals = (int)decimals};
    for (const char *at = start; at < end; at++)
        if (*at != '.')
            bound->digits = bound->digits * 10 + (is_negative ? '0' - *at : *at - '0');
    if (*start == '0' && whole > 1)
        bound->width = (int)whole + is_negative;
    *text = end + (goes_on ? 2 : 0);
    return true;
}

static int64_t power_of_ten(int exponent)
{
    int64_t power = 1;
    while (exponent--)
        power *= 10;
    return power;
}

static int64_t scaled(struct bound bound, int decimals)
{
    return bound.digits * power_of_ten(decimals - bound.decimals);
}

bool range_parse(const char *text, struct range *range, struct error *err)
{
    struct bound first, last, step = {0};
    const char *at = text;
    if (!read_bound(&at, &first) || !read_bound(&at, &last) ||
        (*at && (!read_bound(&at, &step) || !step.digits)) || *at) {
        error_hint(err, "write FIRST..LAST or FIRST..LAST..STEP, as in 1..10 or 0.1..0.5..0.1, or "
                        "list the values with commas");
        return error_set(err, "'%s' is not a range", text);
    }
    int decimals = MAX(MAX(first.decimals, last.decimals), step.decimals);
    if (decimals && !step.digits) {
        error_hint(err, "add one, as in %s..0.%0*d", text, decimals, 1);
        return error_set(err, "the range '%s' has decimals, so it needs a step", text);
    }
    if (MAX(MAX(first.whole, last.whole), step.whole) + decimals > MAX_DIGITS)
        return error_set(err, "the values of '%s' have more than the limit of %d digits", text,
                         MAX_DIGITS);
    int64_t start = scaled(first, decimals), span = scaled(last, decimals) - start;
    int64_t stride = step.digits ? llabs(scaled(step, decimals)) : 1;
    *range = (struct range){.first = start,
                            .step = span < 0 ? -stride : stride,
                            .count = llabs(span) / stride + 1,
                            .decimals = decimals,
                            .kept_decimals = first.decimals,
                            .width = MAX(first.width, last.width)};
    return true;
}

struct shown range_at(const struct range *range, int64_t position)
{
    int64_t value = range->first + position * range->step;
    int decimals = range->decimals;
    for (; decimals > range->kept_decimals && value % 10 == 0; decimals--)
        value /= 10;
    int64_t unit = power_of_ten(decimals);
    AUTO(strbuf_free) struct strbuf text = {0};
    strbuf_printf(&text, "%s%0*" PRId64, value < 0 ? "-" : "", MAX(range->width - (value < 0), 0),
                  (int64_t)llabs(value) / unit);
    if (decimals)
        strbuf_printf(&text, ".%0*" PRId64, decimals, (int64_t)llabs(value) % unit);
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%s", strbuf_text(&text));
    return shown;
}
