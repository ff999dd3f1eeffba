/* binding: an attempt on this host: its spec, with the values that the coordinator cannot know.
 * Those are its GPUs, its paths, and what its formulas give with them. */
#pragma once

#include "command/piece_files.h"
#include "model/attempt_spec.h"
#include "plan/job_def.h"
#include "store/outputs.h"

/* Set the first three, and zero the rest. All but the first two is owned. */
struct binding {
    const struct job_def *def;
    const struct attempt_spec *attempt;
    struct gpu_assignment assigned;

    struct piece_files *files;       /* or NULL */
    const struct task *seen;         /* the task with its piece's file as the input, or NULL */
    struct template_member *members; /* for each of the attempt's */
    struct pairs *member_names;      /* the same, in a batch */
    size_t batch_count;              /* the attempt may be freed before its binding */
    struct place place;
    char *out;                   /* {out}, or NULL */
    char *checkpoint;            /* the one that it resumes from, or NULL */
    const struct tier *tier;     /* or NULL */
    double hourly_cost;          /* NAN without prices */
    struct pairs names, numbers; /* for placeholders; and those of them that are numbers */
    int64_t gpu_memory_bytes;
    double spill_fraction;
};

/* Free it whatever the result. With `retier`, its tier is the one that has the assigned GPUs. */
bool binding_make(struct binding *binding, const struct ledger *ledger, bool retier,
                  struct error *err);
/* Writes the piece of the task, or of each member, to a file. It may take long, and be called on
 * any thread. */
bool binding_write_piece(struct binding *binding, struct error *err);
/* Writes {members}, if the command has it. Pieces must have been written. */
bool binding_write_members(const struct binding *binding, struct error *err);
void binding_free(struct binding *binding);
/* Prices the attempt again, after its request has grown. */
void binding_reprice(struct binding *binding);
struct command_values binding_values(const struct binding *binding); /* borrows from it */
