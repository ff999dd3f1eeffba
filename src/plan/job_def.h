/* job_def: a campaign's command, formulas and tasks, as plan/job_builder.h compiled them. It is a
 * plain value, which all others hold as const. */
#pragma once

#include "command/expander.h"
#include "command/named_files.h"
#include "diagnose/diagnose.h"
#include "input/piece_spool.h"
#include "plan/fact_cache.h"
#include "plan/gather.h"
#include "policy/retry.h"
#include "policy/size.h"

struct job_def {
    const struct spec *spec;
    const struct site *site;
    struct reserve reserve;      /* zero unless it runs on a cluster */
    const struct tier *job_tier; /* in a job of snug's own, the tier that it was sent to */

    struct tasklist tasks;
    double listed_s;  /* when they were read from the inputs, by the wall clock; else 0 */
    struct caps caps; /* given, else recorded */
    struct sizer *sizer;
    struct container *container; /* NULL unless tasks run through Apptainer */
    struct command *command;
    struct expander *expander;
    struct named_files *named_files;
    struct diagnoser *diagnoser;
    struct fact_cache *fact_cache;
    struct piece_spool *spool;
    struct gather *gather; /* NULL without --gather, and in a job that only runs tasks */
    struct facts facts;
    bool starts_steps;     /* the command or one of its scripts names a program such as srun */
    struct pairs identity; /* what makes it this command: see plan/identity.h */
    uint64_t command_hash, program_hash, installed_hash;
};

/* Whether the task is this call's: in its shard, and let through by --only. */
bool job_def_selects(const struct job_def *def, const struct task *task);
const struct task *job_def_find_selected(const struct job_def *def, const char *id); /* or NULL */
/* Sets the values of the lets and probes, for a request. False if some cannot be had. */
bool job_def_names(const struct job_def *def, const struct task *task,
                   const struct request *request, const struct pairs *shrunk, struct pairs *names);

/* Whether the memory limit, or a value made from it, reaches the command by a placeholder. */
bool job_def_passes_mem(const struct job_def *def);
/* Whether an attempt must be alone in its scheduler job: it starts its processes through the
 * scheduler, which gives them the whole job's resources and limits. */
bool job_def_needs_own_job(const struct job_def *def, const struct request *request);
/* The campaign as policy/retry.h takes it. */
struct recovery job_def_recovery(const struct job_def *def);
