/* task_file: the lines of one file in tasks/. It holds a whole task list, or only how that differs
 * from an earlier list, its base. */
#pragma once

#include "model/task.h"
#include "store/ledger.h"
#include "store/lines.h"

struct task_file_head {
    struct strvec columns;
    const char *base; /* a digest, or NULL */
    uint32_t count;   /* of the list's tasks; 0 if it is not recorded */
};

/* Tasks that a list takes from its base, by their positions there. */
struct task_range {
    uint32_t from, count;
};

/* Whether the text can name a file of tasks/. It may be NULL. */
bool task_file_is_digest(const char *text);

/* The strings go into the arena. False, with no warning, if there is no such line. */
bool task_file_read_head(const struct ledger *ledger, const char *digest,
                         struct task_file_head *head, struct arena *arena);

struct task_file_visitor {
    void (*task)(void *context, const struct task *task, size_t cell_count);
    void (*copy)(void *context, struct task_range range); /* may be NULL */
    void *context;
    bool ids_only;
};

/* Visits the lines after the head. False if some are lost, which is a warning of the ledger. */
bool task_file_read(struct ledger *ledger, const char *digest,
                    const struct task_file_visitor *visitor);

/* With a `base`, `in_base` has each task's position there, or MAP_MISSING if it must be written
 * out. False with errno. */
bool task_file_write(int dir, const char *digest, const struct tasklist *tasks, const char *base,
                     const uint32_t *in_base);

/* For a job's files: appends the line of one of the list's tasks, with its size and timestamp. */
void tasks_add_line(struct strbuf *out, const struct tasklist *tasks, const struct task *task);
/* Adds the task of such a line to a list that has the same columns. NULL if it is no task. */
const struct task *tasks_read_line(const struct line *line, struct tasklist *tasks);
