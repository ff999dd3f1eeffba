/* keyed_json: NAME.json, one object of results keyed by id, with a record a line. */
#pragma once

#include "base/json_scan.h"
#include "model/task.h"
#include "store/outputs.h"

struct keyed;

/* The list must outlive it. `is_foreign`: another program wrote the file that is there. On failure:
 * NULL. */
struct keyed *keyed_open(const char *path, const struct tasklist *tasks, bool is_foreign,
                         struct error *err);
/* A record is one row or, with `is_list`, a list of any number of them. */
void keyed_begin_record(struct keyed *keyed, size_t task, bool is_list);
void keyed_add_row(struct keyed *keyed, struct json_span row, const struct out_move *move);
void keyed_end_record(struct keyed *keyed);
/* Copies, one at a time, the old file's records for ids that were not added, then replaces it.
 * An old file that is not such an object is moved aside, with a warning. So is a foreign one that
 * has a record for one of our ids, since a result will take that record's place. */
bool keyed_commit(struct keyed *keyed, struct strvec *warnings, struct error *err);
void keyed_free(struct keyed **keyed); /* for AUTO; accepts NULL */
