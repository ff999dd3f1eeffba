/* show: amounts as people read them. The text is returned by value, so it needs no freeing and
 * lasts to the end of the statement: printf("%s", show_bytes(n).text). */
#pragma once

#include "base/alloc.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

struct shown {
    char text[40];
};

struct shown show_printf(const char *format, ...) PRINTF(1, 2); /* cut to fit */
struct shown show_count(int64_t count);                         /* 1,200 */
struct shown show_bytes(int64_t bytes);                         /* 9.1 GiB: about three digits */
struct shown show_seconds(double seconds); /* 0.25 s, 42 s, 5 min 3 s, 2 h 10 min */
/* Exact, and spelled as a flag takes them: 1536M, 48G; 90s, 30min, 2h. */
struct shown show_size_flag(int64_t bytes);
struct shown show_time_flag(int64_t seconds);

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
