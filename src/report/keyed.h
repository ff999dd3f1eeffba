/* keyed: NAME.json, one object of results keyed by id, with a record a line. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "model/task.h"

struct keyed {
    const struct tasklist *tasks;
    struct draft draft;
    bool *written; /* by position in `tasks` */
    size_t count;
    struct strbuf line;
};

bool keyed_open(struct keyed *keyed, const char *path, const struct tasklist *tasks,
                struct error *err);
/* With `more`, the value is a list that the next call continues. */
void keyed_add(struct keyed *keyed, size_t task, const struct json *value, bool more);
/* Copies, one at a time, the old file's records for ids that were not added, then replaces it.
 * An old file that is not such an object is moved aside, with a warning. */
bool keyed_commit(struct keyed *keyed, struct strvec *warnings, struct error *err);
void keyed_free(struct keyed *keyed); /* for AUTO; accepts a zeroed one */
