#include "formula/value.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

struct value value_number(double number, enum unit unit)
{
    return (struct value){.kind = VALUE_NUMBER,
                          .number = number,
                          .bytes = unit == UNIT_BYTES,
                          .seconds = unit == UNIT_SECONDS};
}

struct value value_cell(const char *text)
{
    return (struct value){.kind = VALUE_TEXT, .is_cell = true, .text = text};
}

static bool read_amount(const char *text, enum unit setting, struct amount *amount)
{
    const char *start = text + (*text == '-' || *text == '+');
    if (!units_starts_number(start)) {
        amount->number = strcasecmp(text, "true") == 0;
        return amount->number != 0 || strcasecmp(text, "false") == 0;
    }
    if (!units_scan(start, setting, amount, NULL) || start[amount->length])
        return false;
    amount->number *= *text == '-' ? -1 : 1;
    return isfinite(amount->number);
}

struct value value_read(struct value cell, enum unit setting)
{
    struct amount amount = {0};
    if (cell.kind != VALUE_TEXT || !cell.is_cell || !read_amount(cell.text, setting, &amount))
        return cell;
    struct value value = value_number(amount.number, amount.unit);
    if (amount.number == 0 && !amount.unit)
        value.kind = VALUE_ZERO;
    value.is_cell = true;
    value.text = cell.text;
    return value;
}

PRINTF(2, 0) static const char *keep(struct arena *arena, const char *format, va_list args)
{
    AUTO(str_free) char *text = str_vprintf(format, args);
    return arena_dup(arena, text);
}

struct value value_fault(struct arena *arena, const char *format, ...)
{
    struct value value = {.kind = VALUE_FAULT, .fault = arena_alloc(arena, sizeof(struct fault))};
    va_list args;
    va_start(args, format);
    value.fault->what = keep(arena, format, args);
    va_end(args);
    return value;
}

struct value value_from_error(struct arena *arena, struct error *err)
{
    struct value value = value_fault(arena, "%s%s%s", err->what ? err->what : "no value",
                                     err->notes ? ": " : "", err->notes ? err->notes : "");
    value.fault->hint = arena_dup(arena, err->hint);
    error_clear(err);
    return value;
}

struct value value_hint(struct arena *arena, struct value fault, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fault.fault->hint = keep(arena, format, args);
    va_end(args);
    return fault;
}

struct value value_missing(struct value fault)
{
    fault.fault->missing = true;
    return fault;
}

bool value_is_number(struct value value)
{
    return value.kind == VALUE_NUMBER || value.kind == VALUE_ZERO;
}

bool value_same_dimension(struct value a, struct value b)
{
    if (a.kind == VALUE_TEXT || b.kind == VALUE_TEXT)
        return false;
    return a.kind != VALUE_NUMBER || b.kind != VALUE_NUMBER ||
           (fabsf(a.bytes - b.bytes) < 1e-4F && fabsf(a.seconds - b.seconds) < 1e-4F);
}

bool value_has_unit(struct value value, enum unit unit)
{
    return value_same_dimension(value, value_number(1, unit));
}

const char *value_text_hint(struct value text)
{
    if (value_is_blank(text))
        return "default(x, fallback) covers a missing value";
    if (!text.is_cell || !units_starts_number(text.text))
        return NULL;
    return value_read(text, UNIT_BYTES).kind == VALUE_TEXT
               ? "a cell or a probe must give one number, size or time, and nothing else"
               : "a lower-case m could be MiB or minutes here: write M or min";
}

bool value_is_blank(struct value value)
{
    static const char *const blanks[] = {"NA", "N/A", "#N/A", "NaN", "null", "none"};
    for (size_t i = 0; value.kind == VALUE_TEXT && value.is_cell && i < ARRAY_LEN(blanks); i++)
        if (strcasecmp(value.text, blanks[i]) == 0)
            return true;
    return false;
}

static void add_power(struct strbuf *out, const char *unit, float power)
{
    if (power == 0)
        return;
    strbuf_printf(out, "%s%s", out->length ? " * " : "", unit);
    if (power != 1)
        strbuf_printf(out, "^%.3g", power);
}

struct shown value_noun(struct value value)
{
    AUTO(strbuf_free) struct strbuf out = {0};
    if (value.kind == VALUE_TEXT) {
        strbuf_puts(&out, "text");
    } else if (value_has_unit(value, UNIT_NONE)) {
        strbuf_puts(&out, "a plain number");
    } else if (value_has_unit(value, UNIT_BYTES)) {
        strbuf_puts(&out, "a size");
    } else if (value_has_unit(value, UNIT_SECONDS)) {
        strbuf_puts(&out, "a time");
    } else {
        add_power(&out, "bytes", value.bytes);
        add_power(&out, "seconds", value.seconds);
    }
    struct shown noun;
    snprintf(noun.text, sizeof noun.text, "%s", strbuf_text(&out));
    return noun;
}

const char *value_digits(struct arena *arena, double number)
{
    char text[DBL_MAX_10_EXP + 8];
    number = units_snap(number);
    if (number != round(number))
        snprintf(text, sizeof text, "%.15g", number);
    else if (fabs(number) <= UNITS_MAX)
        snprintf(text, sizeof text, "%" PRId64, (int64_t)number);
    else
        snprintf(text, sizeof text, "%.0f", number);
    return arena_dup(arena, text);
}

/* In MiB up to any size, so that sums can be followed and small coefficients keep their digits. */
static void show_size(struct strbuf *out, double bytes)
{
    double mib = bytes / MIB;
    if (fabs(bytes) < KIB || fabs(bytes) > UNITS_MAX)
        strbuf_printf(out, "%.6g B", bytes);
    else if (fabs(bytes) >= GIB)
        strbuf_printf(out, "%.0f MiB (%s)", mib, show_bytes((int64_t)bytes).text);
    else if (fabs(mib) < 1 && bytes == round(bytes))
        strbuf_puts(out, show_bytes((int64_t)bytes).text);
    else
        strbuf_printf(out, "%.5g MiB", mib);
}

static void show_text(struct strbuf *out, const char *text)
{
    enum { MAX_SHOWN = 60 };
    size_t length = MIN(strcspn(text, "\r\n"), MAX_SHOWN);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    strbuf_printf(out, "'%.*s%s'", (int)length, text, text[length] ? "..." : "");
}

void value_show(struct strbuf *out, struct value value)
{
    if (value.kind == VALUE_TEXT)
        show_text(out, value.text);
    else if (value_has_unit(value, UNIT_NONE))
        strbuf_printf(out, "%.12g", value.number);
    else if (value_has_unit(value, UNIT_BYTES))
        show_size(out, value.number);
    else if (value_has_unit(value, UNIT_SECONDS) && value.number >= 1 && value.number <= UNITS_MAX)
        strbuf_puts(out, show_seconds(value.number).text);
    else
        strbuf_printf(out, "%.6g %s", value.number,
                      value_has_unit(value, UNIT_SECONDS) ? "s" : value_noun(value).text);
}
