/* recorded_run: the command line that `snug resume` repeats, and the directory to repeat it in. */
#pragma once

#include "settings/args.h"
#include "store/ledger.h"

/* Free it whether or not it could be read. */
struct recorded_run {
    const struct header *header; /* borrowed from the ledger */
    struct strvec words;
    struct invocation line; /* parsed from them */
    bool from_file;         /* its campaigns are in a YAML file */
};

/* Reads the line of run k, or of the latest for 0: with what was handed over to it, and without
 * the options that are never repeated. */
bool recorded_run_read(struct recorded_run *run, const struct ledger *ledger, uint32_t run_number,
                       struct error *err);
/* Moves to its working directory, and sets *moved unless we were there. `real_dir` is the run
 * directory's absolute path. */
bool recorded_run_enter(const struct recorded_run *run, const struct ledger *ledger,
                        const char *real_dir, bool *moved, struct error *err);
/* Leaves out the files that a shell's glob gave, and that their tasks have since consumed, as the
 * glob now would. False if that leaves no input. */
bool recorded_run_drop_consumed(struct recorded_run *run, const struct ledger *ledger);
void recorded_run_free(struct recorded_run *run); /* for AUTO */
