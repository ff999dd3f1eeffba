#include "formula/units.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/show.h"

static const char digits[] = "0123456789";

static const struct {
    const char *spellings; /* between spaces, in any case */
    enum unit unit;
    double factor;
} units[] = {
    {"b byte bytes", UNIT_BYTES, 1},
    {"k kb ki kib", UNIT_BYTES, 0x1p10},
    {"m mb mi mib", UNIT_BYTES, 0x1p20},
    {"g gb gi gib", UNIT_BYTES, 0x1p30},
    {"t tb ti tib", UNIT_BYTES, 0x1p40},
    {"p pb pi pib", UNIT_BYTES, 0x1p50},
    {"ms", UNIT_SECONDS, 1e-3},
    {"s sec secs second seconds", UNIT_SECONDS, 1},
    {"min mins minute minutes", UNIT_SECONDS, 60},
    {"h hr hrs hour hours", UNIT_SECONDS, 3600},
    {"d day days", UNIT_SECONDS, 86400},
    {"w week weeks", UNIT_SECONDS, 7 * 86400},
};

/* One number with the word after it. */
struct term {
    double number, factor; /* factor 0: the word is no unit */
    enum unit unit;
    const char *word, *end;
    size_t word_length;
};

static bool is_spelled(const char *spellings, const char *word, size_t length)
{
    while (*spellings) {
        size_t size = strcspn(spellings, " ");
        if (size == length && strncasecmp(spellings, word, length) == 0)
            return true;
        spellings += size + (spellings[size] == ' ');
    }
    return false;
}

static size_t number_length(const char *text)
{
    size_t at = strspn(text, digits);
    if (text[at] == '.')
        at += 1 + strspn(text + at + 1, digits);
    if (text[at] != 'e' && text[at] != 'E')
        return at;
    size_t power = at + 1 + (text[at + 1] == '+' || text[at + 1] == '-');
    return isdigit((unsigned char)text[power]) ? power + strspn(text + power, digits) : at;
}

static struct term read_term(const char *text)
{
    struct term term = {.end = text + number_length(text)};
    /* strtod would read 0x10 as hexadecimal. */
    term.number = term.end == text + 1 ? *text - '0' : strtod(text, NULL);
    term.word = term.end + strspn(term.end, " ");
    while (isalpha((unsigned char)term.word[term.word_length]) ||
           term.word[term.word_length] == '_')
        term.word_length++;
    for (size_t i = 0; term.word_length && i < ARRAY_LEN(units); i++) {
        if (is_spelled(units[i].spellings, term.word, term.word_length)) {
            term.unit = units[i].unit;
            term.factor = units[i].factor;
            term.end = term.word + term.word_length;
            break;
        }
    }
    return term;
}

static bool is_lower_m(const struct term *term)
{
    return term->word_length == 1 && *term->word == 'm';
}

static void read_m_as_minutes(struct term *term)
{
    if (is_lower_m(term)) {
        term->unit = UNIT_SECONDS;
        term->factor = 60;
    }
}

/* Adds the smaller parts of a time such as 1h30min. False if there are none. */
static bool add_time_parts(struct term *total)
{
    bool added = false;
    while (total->unit == UNIT_SECONDS) {
        const char *next = total->end + strspn(total->end, " ");
        if (!isdigit((unsigned char)*next))
            break;
        struct term part = read_term(next);
        read_m_as_minutes(&part);
        if (part.unit != UNIT_SECONDS || part.factor >= total->factor)
            break;
        part.number += total->number * (total->factor / part.factor);
        *total = part;
        added = true;
    }
    return added;
}

static bool is_clock(const char *text)
{
    size_t at = strspn(text, digits);
    if (at && text[at] == '-' && isdigit((unsigned char)text[at + 1]))
        at += 1 + strspn(text + at + 1, digits);
    return at && text[at] == ':' && isdigit((unsigned char)text[at + 1]);
}

static double take_field(const char **at)
{
    double field = 0;
    for (; isdigit((unsigned char)**at); ++*at)
        field = field * 10 + (**at - '0');
    return field;
}

/* H:MM:SS, D-HH:MM:SS or D-HH:MM. */
static bool scan_clock(const char *text, struct amount *amount, struct error *err)
{
    const char *at = text;
    double days = 0, fields[3] = {take_field(&at), 0, 0};
    bool has_days = *at == '-';
    if (has_days) {
        at++;
        days = fields[0];
        fields[0] = take_field(&at);
    }
    size_t count = 1;
    for (; count < 3 && *at == ':' && isdigit((unsigned char)at[1]); count++) {
        at++;
        fields[count] = take_field(&at);
    }
    double minutes = (days * 24 + fields[0]) * 60 + fields[1];
    *amount = (struct amount){minutes * 60 + fields[2], UNIT_SECONDS, (size_t)(at - text)};
    if (count == 3 || has_days)
        return true;
    if (!err)
        return false;
    int64_t small = (int64_t)fmin(minutes, 1e12);
    error_hint(err, "write %s if it is minutes and seconds, or %s if it is hours and minutes",
               show_time_flag(small).text, show_time_flag(small * 60).text);
    return error_set(err, "'%.*s' means different times in different tools", (int)amount->length,
                     text);
}

static bool refuse_word(const char *text, const struct term *term, struct error *err)
{
    int number = (int)number_length(text), word = (int)term->word_length;
    if (!err)
        return false;
    if (is_lower_m(term)) {
        error_hint(err, "write %.*sM for a size, or %.*smin for a time", number, text, number,
                   text);
        return error_set(err, "'%.*sm' could be MiB or minutes here", number, text);
    }
    error_hint(err, "sizes end in B, K, M, G or T, and times in s, min, h or d");
    return error_set(err, "unknown unit '%.*s'", word, term->word);
}

bool units_starts_number(const char *text)
{
    return isdigit((unsigned char)text[*text == '.']);
}

bool units_scan(const char *text, enum unit setting, struct amount *amount, struct error *err)
{
    if (is_clock(text))
        return scan_clock(text, amount, err);
    struct term term = read_term(text), time = term;
    read_m_as_minutes(&time);
    bool settled = add_time_parts(&time) || setting == UNIT_SECONDS;
    if (settled)
        term = time;
    bool unknown = !term.factor && term.word_length && term.word == term.end;
    bool ambiguous = !settled && setting == UNIT_NONE && is_lower_m(&term);
    amount->number = term.factor ? term.number * term.factor : term.number;
    amount->unit = term.unit;
    amount->length = (size_t)(term.end - text) + (unknown ? term.word_length : 0);
    return unknown || ambiguous ? refuse_word(text, &term, err) : true;
}

void units_hint_spellings(double number, enum unit wanted, struct error *err)
{
    if (wanted == UNIT_BYTES)
        error_hint(err,
                   "write %.15gM for MiB (as Slurm reads it), %.15gG for GiB, or %.15gB for "
                   "bytes (as PBS reads it)",
                   number, number, number);
    else
        error_hint(err,
                   "write %.15gs for seconds (as PBS reads it), %.15gmin for minutes (as "
                   "Slurm reads it), or %.15gh for hours",
                   number, number, number);
}

double units_snap(double x)
{
    double whole = round(x);
    return fabs(x - whole) <= 1e-13 * fabs(x) ? whole : x;
}

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool units_is_none(const char *text)
{
    text = skip_space(text);
    size_t length = *text == '0' ? 1 : strncasecmp(text, "none", 4) == 0 ? 4 : 0;
    return length && !*skip_space(text + length);
}

static bool read_setting(const char *text, enum unit wanted, int64_t *value, struct error *err)
{
    const char *noun = wanted == UNIT_BYTES ? "size" : "time", *start = skip_space(text);
    struct amount amount = {0};
    if (units_is_none(text)) {
        *value = 0;
        return true;
    }
    if (units_starts_number(start) && !units_scan(start, wanted, &amount, err))
        return false;
    if (!amount.length || *skip_space(start + amount.length) ||
        (amount.unit && amount.unit != wanted)) {
        error_hint(err, "write it as in %s, or 'none' for no limit",
                   wanted == UNIT_BYTES ? "500M or 1.5G" : "90s, 30min, 1h30min or 01:30:00");
        return error_set(err, "'%s' is not a %s", text, noun);
    }
    if (amount.number == 0) {
        error_hint(err, "for no limit, write 'none'");
        return error_set(err, "'%s' is a %s of zero", text, noun);
    }
    if (!amount.unit) {
        units_hint_spellings(amount.number, wanted, err);
        return error_set(err, "'%s' has no unit, and means different %ss in different tools", text,
                         noun);
    }
    if (amount.number > UNITS_MAX)
        return error_set(err, "'%s' is too large a %s", text, noun);
    *value = (int64_t)ceil(units_snap(amount.number));
    return true;
}

bool units_size(const char *text, int64_t *bytes, struct error *err)
{
    return read_setting(text, UNIT_BYTES, bytes, err);
}

bool units_time(const char *text, int64_t *seconds, struct error *err)
{
    return read_setting(text, UNIT_SECONDS, seconds, err);
}
