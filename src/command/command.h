/* command: every template of a campaign, compiled once. */
#pragma once

#include "command/container.h"
#include "command/logs.h"
#include "command/template.h"
#include "model/gpu.h"
#include "model/spec.h"

struct command;

enum command_part {
    COMMAND_MAIN,
    COMMAND_CHECK,
    COMMAND_CHECKPOINT_CHECK, /* of the file that is the values' checkpoint */
};

/* The lets and probes. */
struct command_names {
    const struct strvec *all;
    const struct strvec *from_input; /* those that are made from the input */
    const struct strvec *of_members; /* those that differ within a batch or a gather */
};

/* Borrows spec, tasks and container, which may be NULL. NULL on failure. */
struct command *command_compile(const struct spec *spec, const struct tasklist *tasks,
                                const struct command_names *names,
                                const struct container *container, struct error *err);
void command_free(struct command *command); /* accepts NULL */

const struct spec *command_spec(const struct command *command);
bool command_is_for_worker(const struct command *command); /* --worker or --python */
const struct template *const *command_templates(const struct command *command, size_t *count);
/* For compiling another option with the same placeholders. */
const struct template_options *command_options(const struct command *command);
/* Whether "members" or "by" is snug's own here, and not a name of the user's. */
bool command_adds_name(const struct command *command, const char *name);
const struct template *command_template_of(const struct command *command,
                                           enum command_part part); /* or NULL */
const char *command_text(const struct command *command);            /* see program_text */
const struct log_names *command_log_names(const struct command *command);
/* Whether the command or an option refers to {out}, so that attempts need one. */
bool command_wants_out(const struct command *command);
/* Whether any template has the placeholder. */
bool command_mentions(const struct command *command, const char *name);
/* Whether a let, a probe or "NAME.out" reaches the command or its environment. */
bool command_uses(const struct command *command, const char *name);
bool command_names_column(const struct command *command); /* in any template */
/* Appends the names of snug's own placeholders that it uses, and that are also columns. */
void command_hidden_columns(const struct command *command, struct strvec *names);
/* As the functions of template.h: the first for all templates, the others for the command's. */
bool command_check_braces(const struct command *command, struct error *err);
const char *command_input_remark(const struct command *command);
void command_warnings(const struct command *command, struct strvec *warnings);
/* Appends the names in braces that are no placeholders. */
void command_strays(const struct command *command, struct strvec *names);
/* The templates that reach the process, from 0: each --env, then the command. NULL after them. */
const struct template *command_template_at(const struct command *command, size_t index);
/* What will be executed, or NULL if that depends on the task. */
const char *command_program(const struct command *command);
/* Refuses {mem} and the like where the request has no such limit. */
bool command_check_request(const struct command *command, const struct request *request,
                           struct error *err);

struct command_values {
    struct template_values template;
    const struct pairs *numbers;           /* those of the template's names that are JSON numbers */
    const struct gpu_assignment *assigned; /* or NULL */
    int64_t gpu_memory_bytes;
    double spill_fraction;
    int64_t mem_ceiling_bytes; /* how far its memory may be stretched, or 0 */
};

/* Appends each --expect as a path or pattern, relative to {out} unless it is absolute. */
bool command_expected(const struct command *command, const struct template_values *values,
                      struct strvec *paths, struct error *err);
/* The file of --collect, likewise. NULL on failure. */
char *command_result_file(const struct command *command, const struct template_values *values,
                          struct error *err);
