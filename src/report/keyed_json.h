/* keyed_json: NAME.json, one object of results keyed by id, with a record a line.
 *
 * Other programs may keep records there too. snug marks its own with two spaces at the end of the
 * line, so the file itself says which they are, even when the campaign is gone. */
#pragma once

#include "base/json_scan.h"
#include "model/task.h"
#include "store/outputs.h"

struct keyed;

/* The ledger and the list must outlive it. On failure: NULL. */
struct keyed *keyed_open(const struct ledger *ledger, const struct tasklist *tasks,
                         struct error *err);
/* A file that no other program shares, as NAME.KEY.json is. One that snug did not write is refused.
 */
struct keyed *keyed_open_own(const char *path, const struct tasklist *tasks, struct error *err);
/* A record is one row or, with `is_list`, a list of any number of them. */
void keyed_begin_record(struct keyed *keyed, size_t task, bool is_list);
/* The list, under the key "", of the rows of batches that are no member's. */
void keyed_begin_unowned(struct keyed *keyed);
void keyed_add_row(struct keyed *keyed, struct json_span row, const struct out_move *move);
void keyed_end_record(struct keyed *keyed);
/* Copies, one at a time, the old file's records that other programs wrote for ids that were not
 * added. Call it before NAME.csv is replaced. `dropped`, which may be NULL, is shown snug's own.
 * An old file that is not such an object is moved aside, with a warning. */
bool keyed_keep_others(struct keyed *keyed, void (*dropped)(void *context, struct json_span record),
                       void *context, struct strvec *warnings, struct error *err);
bool keyed_is_empty(const struct keyed *keyed);
bool keyed_commit(struct keyed *keyed, struct error *err); /* replaces the old file */
void keyed_free(struct keyed **keyed);                     /* for AUTO; accepts NULL */
