/* task: one input of a campaign, and the list of them in input order. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/map.h"
#include "model/piece.h"

enum task_kind { TASK_WORD, TASK_FILE, TASK_DIR, TASK_ROW, TASK_PIECE, TASK_GATHER };

/* There may be millions: keep it small. Strings hold any bytes but NUL. */
struct task {
    const char *id;
    const char *input;        /* what {} stands for; often the same string as id; NULL for a row */
    const char *const *cells; /* one per column of the list, "" where empty; NULL without columns */
    const char *json;         /* a row of a JSON table, which keeps its types; else NULL */
    const struct piece *piece; /* which part of the input it is, or NULL */
    int64_t size_bytes;        /* of a file or piece when it was listed, else -1 */
    int64_t mtime_ns;
    uint32_t line; /* where a row begins in its table, for messages */
    uint8_t kind;  /* enum task_kind */
};

struct tasklist {
    struct task *items;
    size_t count;
    struct strvec columns; /* a table's columns, then the --vary names */
    struct map index;      /* id to position */
    struct arena arena;    /* holds the tasks' strings */
    const char *run_dir;   /* borrowed, or NULL: no part of a directory task that holds it */
};

/* Appends a copy of the task and its strings. If the id is there already, returns that task and
 * adds nothing: compare `count` to tell. The pointer lasts until the next call. */
struct task *tasklist_add(struct tasklist *list, const struct task *task);
/* Appends a task whose id is not there yet. Its strings are borrowed, and must outlive the list. */
struct task *tasklist_add_borrowed(struct tasklist *list, const struct task *task);
const struct task *tasklist_find(const struct tasklist *list, const char *id); /* or NULL */
void tasklist_free(struct tasklist *list);

/* The position of the column that a name stands for, or -1. Case does not matter, `_` stands for
 * a space or a hyphen too, a column's leading '#' may be left out, and "col." may come first.
 * Built-in names are the caller's to try. */
int task_find_column(const struct strvec *columns, const char *name);
/* Text that is the same for every spelling of a name. The caller frees it. */
char *task_column_key(const char *name);
/* Appends the task's row as a JSON object: a JSON table's values as written, others as strings. */
void task_add_row(struct strbuf *out, const struct task *task, const struct strvec *columns);

/* Whether the value of --id, which may be NULL, is a template and not a column's name. */
static inline bool task_id_is_template(const char *id)
{
    return id && strchr(id, '{');
}

/* Wraps around for a date past 2262, which is still good for telling a change. */
static inline int64_t task_mtime_ns(const struct stat *st)
{
    return (int64_t)((uint64_t)st->st_mtim.tv_sec * 1000000000 + (uint64_t)st->st_mtim.tv_nsec);
}
