/* units: sizes and times as people write them.
 *
 * Sizes are powers of 1024 in every spelling and case: 4G, 4gb, 4GiB, 4Gi, 4 GiB, 1.5T, 512B.
 * Times are 90s, 30min, 2h, 1d, 1h30min, 2 hours, 01:30:00 and 2-00:00:00. */
#pragma once

#include "base/error.h"

/* A whole setting, such as a cap. "0" and "none" give 0, for no limit; anything else gives at
 * least 1, rounded up. A bare number or 10:00 is refused, and the hint lists what it might mean.
 * The error names the text but not the setting: the caller adds `where`. */
bool units_size(const char *text, int64_t *bytes, struct error *err);
bool units_time(const char *text, int64_t *seconds, struct error *err);
bool units_is_none(const char *text);

/* The largest size or time that a setting may have: every whole number up to it is a double. */
#define UNITS_MAX 9007199254740992.0

enum unit { UNIT_NONE, UNIT_BYTES, UNIT_SECONDS };

struct amount {
    double number;
    enum unit unit;
    size_t length; /* of its text; set on failure too */
};

bool units_starts_number(const char *text);
/* Reads the literal that `text` begins with, which must start a number. `setting` decides a
 * lower-case m: MiB, minutes, or refused. `err` may be NULL. */
bool units_scan(const char *text, enum unit setting, struct amount *amount, struct error *err);
/* Sets the hint for a plain number that was given where `wanted` is needed. */
void units_hint_spellings(double number, enum unit wanted, struct error *err);
/* The whole number that x is but for floating-point error, else x. */
double units_snap(double x);
