/* placeholder: the names that may stand between braces, and their values. For template.c. */
#pragma once

#include "command/template.h"

enum placeholder_kind {
    PLACE_INPUT,
    PLACE_STEM,
    PLACE_BASE,
    PLACE_DIR,
    PLACE_BASE_STEM,
    PLACE_ID,
    PLACE_ROW,
    PLACE_ATTEMPT,
    PLACE_OUT,
    PLACE_CHECKPOINT,
    PLACE_MEM,
    PLACE_MEM_MB,
    PLACE_MEM_GB,
    PLACE_TIME,
    PLACE_CPUS,
    PLACE_RANKS, /* from here on, a user's name wins over the built-in one */
    PLACE_NODES,
    PLACE_COLUMN,
    PLACE_NAME,  /* a let, a probe or NAME.out */
    PLACE_START, /* where snug was started, with a slash: put before a program under --cd-out */
    PLACE_REPEAT_BEGIN, /* these two stand around a word that is repeated for each member */
    PLACE_REPEAT_END,
};

struct placeholder {
    enum placeholder_kind kind;
    char *name; /* as written; the template owns it */
    int column;
    bool of_member; /* under --batch or --gather, a member gives its value */
    bool repeats;   /* and --by does not make that the same for all */
};

/* Those of one template. A hole in its words is a position here. */
struct placeholder_list {
    struct placeholder *items;
    size_t count;
};

void placeholder_list_free(struct placeholder_list *list);
/* Adds it to the list, which takes its name, and a hole for it to the end of the word. */
void placeholder_add_hole(struct placeholder_list *list, struct shell_text *word,
                          struct placeholder placeholder);
/* Part of a word, as the user wrote it. The caller frees it. */
char *placeholder_as_written(const struct placeholder_list *list, const struct shell_text *word,
                             size_t start, size_t end);

/* What values depend on, beyond one attempt. */
struct placeholder_scope {
    struct strvec columns;
    char *start_dir; /* set where paths are made absolute */
};

/* Whether `name` is a placeholder. Sets all but found->name. */
bool placeholder_find(const char *name, const struct template_options *options,
                      struct placeholder *found);
/* The placeholder that `name` is probably a slip for, or NULL. */
const char *placeholder_nearest(const char *name, const struct template_options *options);
bool placeholder_is_input(const struct placeholder *placeholder);  /* {} or a part of it */
bool placeholder_is_result(const struct placeholder *placeholder); /* {NAME.out} */
bool placeholder_check_request(const struct placeholder *placeholder, const struct request *request,
                               struct error *err);
bool placeholder_add_value(struct strbuf *out, const struct placeholder *placeholder,
                           const struct placeholder_scope *scope,
                           const struct template_values *values, struct error *err);
