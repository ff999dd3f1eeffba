#include "scheduler/parse.h"

#include <ctype.h>

#include "base/show.h"

enum { MAX_HOSTS = 1 << 16, MAX_DIGITS = 15, MAX_BRACKETS = 4 };

#define DIGITS "0123456789"

int64_t parse_number(const char *text)
{
    size_t digits = text ? strspn(text, DIGITS) : 0;
    return digits > 0 && digits <= MAX_DIGITS ? strtoll(text, NULL, 10) : -1;
}

int32_t parse_variable(const char *name)
{
    int64_t value = parse_number(getenv(name));
    return value > 0 && value <= INT32_MAX ? (int32_t)value : 0;
}

int64_t parse_size_bytes(const char *text, int64_t unit_bytes)
{
    if (parse_number(text) < 0)
        return -1;
    double bytes = strtod(text, NULL);
    const char *suffix = text + strspn(text, DIGITS ".");
    static const char units[] = "kmgtp";
    const char *unit = *suffix ? strchr(units, tolower((unsigned char)*suffix)) : NULL;
    if (unit) {
        bytes *= (double)(KIB << (10 * (unit - units)));
        suffix++;
    } else if (!*suffix || *suffix == '+' || *suffix == ',' || *suffix == ']') {
        bytes *= (double)unit_bytes;
    }
    if (tolower((unsigned char)*suffix) == 'w')
        bytes *= 8;
    return bytes < 0x1p62 ? (int64_t)bytes : -1;
}

int64_t parse_duration_s(const char *text)
{
    int64_t days = 0, seconds = 0;
    for (int parts = 1; parts <= 4; parts++) {
        int64_t number = parse_number(text);
        if (number < 0 || number > INT32_MAX)
            return -1;
        text += strspn(text, DIGITS);
        if (*text == '-' && parts == 1)
            days = number;
        else
            seconds = seconds * 60 + number;
        if (!*text || *text == '.' || *text == ']')
            return days * 86400 + seconds;
        if (*text != ':' && *text != '-')
            return -1;
        text++;
    }
    return -1;
}

static bool expand_name(const char *done, const char *rest, struct strvec *names);

/* `range` is 7 or 01-04. */
static bool expand_range(const char *done, const char *range, const char *rest,
                         struct strvec *names)
{
    int width = (int)strspn(range, DIGITS);
    int64_t first = parse_number(range);
    int64_t last = range[width] == '-' ? parse_number(range + width + 1) : first;
    if (first < 0 || last < first || last - first > MAX_HOSTS)
        return false;
    for (int64_t i = first; i <= last; i++) {
        AUTO(str_free) char *stem = str_printf("%s%0*lld", done, width, (long long)i);
        if (!expand_name(stem, rest, names))
            return false;
    }
    return true;
}

static bool expand_name(const char *done, const char *rest, struct strvec *names)
{
    const char *open = strchr(rest, '['), *close = strchr(rest, ']');
    if (names->count >= MAX_HOSTS)
        return false;
    if (!open && !close) {
        strvec_take(names, str_printf("%s%s", done, rest));
        return true;
    }
    if (!open || close < open)
        return false;
    AUTO(str_free) char *stem = str_printf("%s%.*s", done, (int)(open - rest), rest);
    AUTO(str_free) char *inside = str_ndup(open + 1, (size_t)(close - open - 1));
    AUTO(strvec_free) struct strvec ranges = {0};
    strvec_split(&ranges, inside, ',');
    for (size_t i = 0; i < ranges.count; i++)
        if (!expand_range(stem, ranges.items[i], close + 1, names))
            return false;
    return ranges.count > 0;
}

bool hostlist_expand(const char *list, struct strvec *names)
{
    while (*list) {
        size_t length = 0, brackets = 0;
        for (bool inside = false; list[length] && (inside || list[length] != ','); length++) {
            brackets += list[length] == '[';
            inside = list[length] == '[' || (inside && list[length] != ']');
        }
        if (brackets > MAX_BRACKETS)
            return false;
        AUTO(str_free) char *name = str_ndup(list, length);
        if (length > 0 && !expand_name("", str_trim(name), names))
            return false;
        list += length + (list[length] == ',');
    }
    return true;
}

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

static bool follows(const char *before, const char *name)
{
    size_t stem = stem_length(before);
    int64_t number = parse_number(before + stem);
    return number >= 0 && strlen(name) == strlen(before) && stem_length(name) == stem &&
           strncmp(before, name, stem) == 0 && parse_number(name + stem) == number + 1;
}

char *hostlist_fold(const struct strvec *names)
{
    struct strbuf out = {0};
    for (size_t first = 0, last; first < names->count; first = last + 1) {
        for (last = first; last + 1 < names->count; last++)
            if (!follows(names->items[last], names->items[last + 1]))
                break;
        const char *name = names->items[first];
        int stem = (int)stem_length(name);
        strbuf_puts(&out, first ? "," : "");
        if (last == first)
            strbuf_puts(&out, name);
        else
            strbuf_printf(&out, "%.*s[%s-%s]", stem, name, name + stem, names->items[last] + stem);
    }
    return strbuf_take(&out);
}

int64_t parse_vram_bytes(const char *text)
{
    int64_t found = 0;
    for (const char *at = text; at && *at; at++) {
        if (!isdigit((unsigned char)*at) || (at > text && isdigit((unsigned char)at[-1])))
            continue;
        const char *unit = at + strspn(at, DIGITS), *word = at;
        while (word > text && word[-1] != ',')
            word--;
        /* Features such as mem256gb and ib100g describe the node, and "1g." a slice's cores. */
        bool named = strncasecmp(word, "vram", 4) == 0 || strncasecmp(word, "gpu", 3) == 0;
        bool after_model = strcspn(word, DIGITS) < (size_t)(at - word);
        bool sized = strncasecmp(unit, "gb", 2) == 0 ||
                     (tolower((unsigned char)*unit) == 'g' && (unit[1] == ',' || !unit[1]));
        int64_t gib = parse_number(at);
        if ((named || after_model) && sized && gib > 0 && gib <= 1024)
            found = gib * GIB;
    }
    return found;
}

const char *list_value(const char *list, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        if (strncmp(at, key, length) == 0 && at[length] == '=')
            return at + length + 1;
    return NULL;
}
