/* log_scan: what a log says ended its program. */
#pragma once

#include "diagnose/rulebook.h"

struct finding {
    enum line_role role; /* ROLE_PLAIN: no line names a cause */
    enum status status;
    const char *means; /* borrowed from the rules, or NULL */
    char *line;        /* as an excerpt: the one that decided, else the last useful one, or NULL */
    int64_t need_bytes;
};

/* Reads the last `max_lines` of any bytes. Overwrites *finding, which the caller frees. */
void log_scan(struct rulebook *book, const char *log, size_t length, size_t max_lines,
              struct finding *finding);

static inline void finding_free(struct finding *finding)
{
    str_set(&finding->line, NULL);
}
