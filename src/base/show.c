#include "base/show.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/str.h"

struct shown show_printf(const char *format, ...)
{
    struct shown out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    return out;
}

struct shown show_count(int64_t count)
{
    if (count > -1000 && count < 1000)
        return show_printf("%" PRId64, count);
    return show_printf("%s,%03d", show_count(count / 1000).text, abs((int)(count % 1000)));
}

struct shown show_bytes(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; fabs(value) >= 1023.5; unit++)
        value /= 1024;
    bool whole = fabs(value) >= 100 || fabs(value - round(value)) < 0.05;
    return show_printf("%.*f %s", whole ? 0 : 1, value, units[unit]);
}

static struct shown two_units(int64_t small, int per_large, const char *large, const char *unit)
{
    if (small % per_large == 0)
        return show_printf("%" PRId64 " %s", small / per_large, large);
    return show_printf("%" PRId64 " %s %d %s", small / per_large, large, (int)(small % per_large),
                       unit);
}

struct shown show_seconds(double seconds)
{
    if (seconds < 9.95)
        return show_printf("%.2g s", round(seconds * 1000) / 1000);
    if (seconds < 59.5)
        return show_printf("%.0f s", seconds);
    if (seconds < 3599.5)
        return two_units(llround(seconds), 60, "min", "s");
    if (seconds < 2 * 86400)
        return two_units(llround(seconds / 60), 60, "h", "min");
    return two_units(llround(seconds / 3600), 24, "d", "h");
}

struct shown show_size_flag(int64_t bytes)
{
    const char *unit = "BKMGT";
    for (; unit[1] && bytes && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    return bytes ? show_printf("%" PRId64 "%c", bytes, *unit) : show_printf("none");
}

struct shown show_time_flag(int64_t seconds)
{
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    size_t i = 0;
    while (seconds % units[i].seconds)
        i++;
    return seconds ? show_printf("%" PRId64 "%s", seconds / units[i].seconds, units[i].name)
                   : show_printf("none");
}
