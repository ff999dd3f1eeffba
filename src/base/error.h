/* error: what went wrong, where, and what to do. Each layer adds the part that only it knows,
 * and only a command prints it:
 *
 *     error: WHAT
 *       WHERE
 *       each line of NOTES
 *     help: HINT
 */
#pragma once

#include <stdio.h>

#include "base/str.h"

struct error {
    char *what, *where, *notes, *hint; /* owned; zeroed means no error */
    int code;                          /* errno, from error_errno */
};

void error_write_what(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_write_errno(struct error *err, const char *format, ...) PRINTF(2, 3);

static inline bool error_false(void)
{
    return false;
}

/* Both set `what` and yield false, for `return error_set(...)`. The second appends strerror.
 * They are macros so that static analysis sees the false. */
#define error_set(...) (error_write_what(__VA_ARGS__), error_false())
#define error_errno(...) (error_write_errno(__VA_ARGS__), error_false())

void error_where(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_note(struct error *err, const char *format, ...) PRINTF(2, 3); /* adds a line */
void error_hint(struct error *err, const char *format, ...) PRINTF(2, 3);

/* Control characters in any part are shown escaped. `label` is "error" or "warning". */
void error_print_as(const struct error *err, const char *label, FILE *stream);
void error_print(const struct error *err, FILE *stream);
void error_clear(struct error *err);
