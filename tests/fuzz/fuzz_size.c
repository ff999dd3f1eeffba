/* Sizes and times: whatever is accepted is in range, and reads back from its own spelling. */
#include "base/show.h"
#include "formula/units.h"
#include "fuzz.h"

static void try_setting(const char *text, bool (*read)(const char *, int64_t *, struct error *),
                        struct shown (*spell)(int64_t))
{
    AUTO(error_clear) struct error err = {0};
    int64_t value = -1, again = -1;
    if (!read(text, &value, &err)) {
        ensure_explained(&err);
        return;
    }
    ENSURE(value >= 0 && (double)value <= UNITS_MAX && (value == 0) == units_is_none(text));
    ENSURE(read(spell(value).text, &again, &err) && again == value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(str_free) char *text = str_ndup(size ? (const char *)data : "", size);
    try_setting(text, units_size, show_size_flag);
    try_setting(text, units_time, show_time_flag);
    return 0;
}
