/* replace: which files snug may replace with a table, a report or a record: only its own.
 *
 * A file is known by how it begins, so those of every release are recognised, also after a copy.
 * NAME/written has the hashes of a campaign's tables, which shows one that was edited since. */
#pragma once

#include "os/atomic_file.h"
#include "store/ledger.h"

enum derived_kind {
    DERIVED_CSV,   /* NAME.csv and NAME.KEY.csv */
    DERIVED_JSONL, /* NAME.jsonl */
    DERIVED_RUN_STATUS,
    DERIVED_REPORT,
    DERIVED_RECORD, /* of `exec --record` */
};

/* True if nothing is at `path`, or an empty file, or a file of that kind that snug wrote. */
bool replace_check(const char *path, enum derived_kind kind, struct error *err);
/* The same for a path that the user gave, which may be a link, a pipe or a device. */
bool replace_check_named(const char *path, enum derived_kind kind, struct error *err);
/* Before a run: whether all the tables that it will write may be written. A campaign that has
 * never collected results owns no table, however much a file looks like one. */
bool replace_check_tables(const struct ledger *ledger, bool collects, struct error *err);
/* Whether the campaign has no journal, but ran here before its folder was deleted. */
bool replace_finds_orphans(const struct ledger *ledger);
bool replace_is_in_run_status(const struct ledger *ledger); /* by its name */

/* Whether one of the campaign's tables was edited after snug wrote it. */
bool replace_was_edited(const struct ledger *ledger, const char *path);
/* Commits a new version of one of a campaign's tables. An old one that was edited is moved aside.
 */
bool replace_table(const struct ledger *ledger, struct atomic_file *output, struct strvec *warnings,
                   struct error *err);
/* Renames the file to PATH.old, or PATH.old2 and so on, and warns "'PATH' WHY; it is now ...". */
bool replace_move_aside(const char *path, const char *why, struct strvec *warnings,
                        struct error *err);
