/* recipe: every template of a campaign, compiled once, and the process that they make for one
 * attempt. */
#pragma once

#include "model/gpu.h"
#include "model/spec.h"
#include "runner/logs.h"
#include "runner/template.h"

struct recipe;

enum recipe_part {
    RECIPE_COMMAND,
    RECIPE_CHECK,
    RECIPE_CHECKPOINT_CHECK, /* of the file that is the values' checkpoint */
};

/* `names` are the lets and probes, and `input_names` those of them that are made from the input.
 * Borrows spec and tasks. NULL on failure. */
struct recipe *recipe_compile(const struct spec *spec, const struct tasklist *tasks,
                              const struct strvec *names, const struct strvec *input_names,
                              struct error *err);
void recipe_free(struct recipe *recipe); /* accepts NULL */

const char *recipe_text(const struct recipe *recipe); /* see program_text */
const struct log_names *recipe_log_names(const struct recipe *recipe);
/* Whether the command or an option refers to {out}, so that attempts need one. */
bool recipe_wants_out(const struct recipe *recipe);
/* Whether a let, a probe or "NAME.out" reaches the command or its environment. */
bool recipe_uses(const struct recipe *recipe, const char *name);
/* As the functions of template.h: the first for all templates, the others for the command's. */
bool recipe_check_braces(const struct recipe *recipe, struct error *err);
const char *recipe_input_remark(const struct recipe *recipe);
char *recipe_take_failure(const struct recipe *recipe, enum recipe_part part, struct strbuf *log);
void recipe_warnings(const struct recipe *recipe, struct strvec *warnings);
/* Appends the names in braces that are no placeholders. */
void recipe_strays(const struct recipe *recipe, struct strvec *names);
/* What will be executed, or NULL if that depends on the task. */
const char *recipe_program(const struct recipe *recipe);
/* Refuses {mem} and the like where the request has no such limit. */
bool recipe_check_request(const struct recipe *recipe, const struct request *request,
                          struct error *err);

struct recipe_values {
    struct template_values template;
    const struct pairs *numbers;        /* those of the template's names that are JSON numbers */
    const struct gpu_assignment *grant; /* or NULL */
    int64_t gpu_memory_bytes;
    double spill_fraction;
    int64_t mem_ceiling_bytes; /* how far its memory may be stretched, or 0 */
};

/* Everything is owned. */
struct expansion {
    struct strvec argv, env; /* env as host/pool.h takes it */
    struct strvec shown;     /* argv for people and the journal: see template_expand_reporting */
    char *message;           /* for a worker */
    uint64_t worker_key;
    bool worker_forks; /* see struct launch */
};

/* Fills a zeroed expansion, which the caller frees in either case. */
bool recipe_expand(const struct recipe *recipe, enum recipe_part part,
                   const struct recipe_values *values, struct expansion *expansion,
                   struct error *err);
void expansion_free(struct expansion *expansion);

/* Appends each --expect as a path or pattern, relative to {out} unless it is absolute. */
bool recipe_expected(const struct recipe *recipe, const struct template_values *values,
                     struct strvec *paths, struct error *err);
/* The file of --collect, likewise. NULL on failure. */
char *recipe_result_file(const struct recipe *recipe, const struct template_values *values,
                         struct error *err);
