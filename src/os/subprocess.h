/* subprocess: runs a helper program with a time limit, and collects what it prints.
 *
 * The program has a process group of its own, so that Ctrl-C does not cut its work in half. While
 * SIGINT or SIGTERM is pending for the caller, it gets a few more seconds at most. */
#pragma once

#include "base/error.h"

/* Everything is borrowed for the call. */
struct subprocess {
    char *const *argv;   /* argv[0] is looked up in PATH */
    char *const *env;    /* NULL: ours */
    const char *input;   /* for its standard input, or NULL */
    double limit_s;      /* then it is killed, with its process group */
    const char *stop_at; /* it is killed once its standard error holds this; or NULL */
    bool merge_streams;  /* standard error goes into `out` too */
};

struct process_result {
    int status;      /* its exit status; -1 if it did not start, was killed or ran out of time */
    int start_errno; /* why it did not start, or 0 */
    bool timed_out;
    struct strbuf out, err;
};

/* Replaces *result, which starts zeroed and which the caller frees. True if the program exited 0.
 * Otherwise err, unless NULL, says why, with the first lines of its standard error as notes. */
bool subprocess_run(const struct subprocess *process, struct process_result *result,
                    struct error *err);
void process_result_free(struct process_result *result);
