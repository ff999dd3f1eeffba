/* template: a command or a value with placeholders, compiled once and expanded for each task.
 *
 * A value never becomes part of a shell's script. The script starts by setting variables, and
 * each placeholder becomes a quoted reference to one. So the expanded words are complete in
 * themselves: they need no environment, and text_command_line() prints a line that repeats them. */
#pragma once

#include "base/error.h"
#include "command/shell_paths.h"
#include "model/request.h"
#include "model/spec.h"
#include "model/task.h"

struct template;

enum member_kind { NO_MEMBERS, BATCH_MEMBERS, GATHER_MEMBERS };

/* Nothing here is kept after compiling. */
struct template_options {
    const struct strvec *columns; /* the task list's, or NULL */
    const struct strvec *names;   /* lets, probes and "NAME.out", or NULL */
    const char *where;            /* for errors: "--check"; NULL for the command itself */
    enum shell_kind shell;
    bool in_image;                    /* the shell is not this host's, and its bash is: */
    const char *image_bash;           /* NULL if it has none */
    const struct strvec *input_names; /* those of `names` that are made from the input, or NULL */
    bool input_in_env;                /* so is a value of --env */
    const char *input_spelling;       /* for errors, if what is appended is not written {} */
    bool append_input;                /* add {} if nothing refers to the input */
    bool no_input;            /* the tasks are rows: {} is refused, and nothing is appended */
    bool cd_out;              /* paths become absolute, a relative program's too */
    enum member_kind members; /* a word with one of their placeholders is repeated for each */
    const struct strvec *member_names; /* those of `names` that the members give, or NULL */
    const struct template *by;         /* or NULL: its placeholders are the same for all of them */
};

struct template_member {
    const struct task *task;
    const struct pairs *names;
};

/* What the placeholders stand for in one attempt. All is borrowed. */
struct template_values {
    const struct task *task;
    uint32_t attempt;
    const char *out, *checkpoint; /* NULL is empty */
    struct request request;
    const struct pairs *names;             /* a value for each of the options' names that is used */
    const struct template_member *members; /* with none, the task stands in for them */
    size_t member_count;
};

/* A command. NULL, with err set, if a value could not be data where its placeholder stands. */
struct template *template_compile(const struct strvec *words,
                                  const struct template_options *options, struct error *err);
/* One value that no shell reads, such as that of --env. Nothing is appended. */
struct template *template_compile_value(const char *text, const struct template_options *options,
                                        struct error *err);
void template_free(struct template **template); /* for AUTO; accepts NULL */

/* `name` is without braces: "out", "checkpoint", "mem_mb", a let, "features.out". */
bool template_uses(const struct template *template, const char *name);
/* Whether it has {}, one of its parts, {id} or {row}, as the user wrote it. */
bool template_mentions_input(const struct template *template);
/* The same, or through $SNUG_ID or one of the options' input_names. */
bool template_refers_to_input(const struct template *template);
/* The name of a placeholder whose value differs from member to member, or NULL. */
const char *template_repeated_name(const struct template *template);
bool template_repeats_input(const struct template *template); /* one is {}, or a part of it */
/* Whether a repeated word has this placeholder and no other. */
bool template_repeats_alone(const struct template *template, const char *name);
bool template_uses_columns(const struct template *template);
/* The names of snug's own placeholders in it that are also those of columns. */
const struct strvec *template_hidden_columns(const struct template *template);
/* Whether anything of a row can reach it: {id}, {row}, a column or one of the names. */
bool template_uses_row(const struct template *template);
/* Words for the campaign's identity where the placeholders alone would lead one to expect other
 * arguments, as when nothing is appended because of $SNUG_ID. Else NULL. */
const char *template_input_remark(const struct template *template);
/* Refuses braces that were plainly meant as a placeholder, and are none. */
bool template_check_braces(const struct template *template, struct error *err);
/* Lines to print as warnings, once: braces that may be a slip. */
const struct strvec *template_warnings(const struct template *template);
/* The names in braces that are no placeholders, and so stay as they are. */
const struct strvec *template_strays(const struct template *template);
/* What will be executed (the shell, for a script), or NULL if that depends on the task. */
const char *template_program(const struct template *template);
/* Refuses {mem}, {mem_mb}, {mem_gb} or {time} where the request has no such limit. */
bool template_check_request(const struct template *template, const struct request *request,
                            struct error *err);

/* Appends the words to execute to argv. Fails as template_check_request does, or if a name has no
 * value, or with EILSEQ if a value would change another program's code. Threads may share a
 * template. */
bool template_expand(const struct template *template, const struct template_values *values,
                     struct strvec *argv, struct error *err);
/* For a script under bash, replaces the last of those words by one that does the same and also says
 * which part failed. It is longer, and harder to read. */
bool template_expand_reporting(const struct template *template,
                               const struct template_values *values, struct strvec *argv,
                               struct error *err);
/* See shell_failure_take. */
char *template_take_failure(const struct template *template, struct strbuf *log);
/* For template_compile_value. The caller frees the result; NULL on failure. */
char *template_expand_value(const struct template *template, const struct template_values *values,
                            struct error *err);

/* Text that is equal for two tasks just if each placeholder has the same value for them. */
char *template_expand_key(const struct template *template, const struct template_values *values,
                          struct error *err);

/* The most bytes that a command's words take, outside and inside the repeated ones. */
struct template_length {
    size_t shared, repeated;
    bool is_in_script; /* some of the latter, so they are all in one argument */
};

struct template_length template_measure(const struct template *template,
                                        const struct template_values *values);

/* The words, and parts of words, that may be paths. A value is one. */
struct template_path {
    enum path_use use;
    bool varies;      /* from one attempt to another */
    bool repeats;     /* it varies from one member to another; the first gives its value */
    const char *word; /* as the user wrote it */
};

size_t template_path_count(const struct template *template);
struct template_path template_path_at(const struct template *template, size_t index);
/* The caller frees it. NULL if a placeholder has no value. */
char *template_expand_path(const struct template *template, size_t index,
                           const struct template_values *values);
