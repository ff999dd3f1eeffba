#include "input/number.h"

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* The length of a mark between thousands: a point, an apostrophe, or some kind of space. */
static size_t group_mark(const char *at)
{
    static const char *const marks[] = {".", "'", " ", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        if (str_starts(at, marks[i]) && count_digits(at + strlen(marks[i])) == 3)
            return strlen(marks[i]);
    return 0;
}

static bool ends_number(const char *at)
{
    if (*at != 'e' && *at != 'E')
        return !*at;
    at += 1 + (at[1] == '-' || at[1] == '+');
    return count_digits(at) && !at[count_digits(at)];
}

/* Whether the text is a unit, as at the end of 1,5G or 0,5 h, which formulas read. */
static bool is_unit(const char *at)
{
    at += *at == ' ';
    return at[0] && strlen(at) <= 3 && !at[strspn(at, "kKmMgGtTiBbnshd%")];
}

enum number_style number_style(const char *cell)
{
    const char *at = cell + (*cell == '-' || *cell == '+');
    size_t whole = count_digits(at);
    bool may_group = whole >= 1 && whole <= 3 && *at != '0';
    at += whole;
    if (whole && ends_number(at))
        return STYLE_WHOLE;
    size_t fraction = *at == '.' || *at == ',' ? count_digits(at + 1) : 0;
    if (fraction && (ends_number(at + 1 + fraction) || is_unit(at + 1 + fraction))) {
        if (may_group && fraction == 3 && !at[4])
            return *at == ',' ? STYLE_COMMA_OR_GROUP : STYLE_POINT_OR_GROUP;
        return *at == ',' ? STYLE_COMMA : STYLE_POINT;
    }
    while (may_group && group_mark(at))
        at += group_mark(at) + 3;
    if (may_group && *at == ',' && count_digits(at + 1) && !at[1 + count_digits(at + 1)])
        return STYLE_COMMA;
    return strchr(cell, ',') && count_digits(cell) ? STYLE_TEXT_WITH_COMMA : STYLE_TEXT;
}

bool number_is(const char *cell)
{
    return number_style(cell) >= STYLE_WHOLE;
}

void number_rewrite_with_point(char *cell)
{
    char *to = cell;
    for (const char *from = cell; *from; from++) {
        from += group_mark(from);
        *to++ = *from == ',' ? '.' : *from;
    }
    *to = '\0';
}
