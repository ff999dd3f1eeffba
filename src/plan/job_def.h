/* job_def: a campaign's command, formulas and tasks, compiled once. After job_def_compile nothing
 * in it changes but the caches of measures and probes. It reads no journal. */
#pragma once

#include "command/command.h"
#include "command/named_files.h"
#include "diagnose/diagnose.h"
#include "input/cuts.h"
#include "input/measure.h"
#include "input/piece_spool.h"
#include "plan/gather.h"
#include "plan/probe.h"
#include "policy/retry.h"
#include "policy/size.h"

/* Fill in the first group, which is borrowed, and zero the rest. */
struct job_def {
    const struct spec *spec;
    const struct site *site;
    const struct log_rules *rules; /* the user's, or NULL */
    struct reserve reserve;        /* zero unless it runs on a cluster */
    const struct tier *job_tier;   /* in a job of snug's own, the tier that it was sent to */
    bool in_job;                   /* it is a scheduler job's copy of the coordinator's */
    bool will_run;                 /* it is not only planned */

    struct tasklist tasks;
    struct caps caps; /* given, else recorded */
    struct sizer *sizer;
    struct container *container; /* NULL unless tasks run through Apptainer */
    struct command *command;
    struct named_files *named_files;
    struct diagnoser *diagnoser;
    struct measurer *measurer;
    struct prober *prober;
    struct cuts *cuts; /* NULL unless it cut its inputs itself */
    struct piece_spool *spool;
    struct gather *gather; /* NULL without --gather, and in a job that only runs tasks */
    struct facts facts;
    bool caches_loaded;
    bool starts_steps;     /* the command or one of its scripts names a program such as srun */
    struct pairs identity; /* what makes it this command: see plan/identity.h */
    uint64_t command_hash, program_hash, installed_hash;
};

/* Lists the inputs, for a caller that does not fill in `tasks` itself. */
bool job_def_list(struct job_def *def, struct error *err);
/* `recorded` has the caps of the last run, or is NULL. Free the definition whatever the result. */
bool job_def_compile(struct job_def *def, const struct caps *recorded, struct error *err);
void job_def_free(struct job_def *def);

/* Whether the task is this call's: in its shard, and let through by --only. */
bool job_def_selects(const struct job_def *def, const struct task *task);
/* Sets the values of the lets and probes, for a request. False if some cannot be had. */
bool job_def_names(const struct job_def *def, const struct task *task,
                   const struct request *request, const struct pairs *shrunk, struct pairs *names);

/* Measures and probes' answers, from earlier runs and for later ones. Failing is harmless. */
void job_def_load_caches(struct job_def *def);
void job_def_save_caches(struct job_def *def);

/* Whether the memory limit, or a value made from it, reaches the command by a placeholder. */
bool job_def_passes_mem(const struct job_def *def);
/* Whether an attempt must be alone in its scheduler job: it starts its processes through the
 * scheduler, which gives them the whole job's resources and limits. */
bool job_def_needs_own_job(const struct job_def *def, const struct request *request);
/* The campaign as policy/retry.h takes it. */
struct recovery job_def_recovery(const struct job_def *def);
