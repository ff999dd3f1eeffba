/* tree: every descendant of this process, which must be a subreaper so that none can leave.
 *
 * A process can neither touch memory nor fork without using CPU, and its CPU clock is read with
 * one cheap system call. So a look opens files only for the processes that have run. */
#pragma once

#include "os/proc.h"

struct tree_member {
    pid_t pid;
    pid_t live_thread; /* shows its memory: the pid, unless that thread has left the others */
    int stat_fd;       /* or -1, in a large tree */
    struct proc_stat stat;
    int64_t cpu_ns;
    int runnable_looks; /* in a row */
    bool ran_since_scan, ran_since_io;
    bool may_have_forked; /* it has done more than compute in memory that it had */

    int64_t touched_bytes; /* anonymous, shared and swapped */
    int64_t shared_bytes;  /* of those: shared memory, and mapped files in tmpfs */
    int64_t code_bytes;    /* the file pages that its program and libraries can account for */
    int64_t mapped_bytes;  /* the other file pages */
    int64_t max_mapped_bytes;
    int64_t high_bytes; /* its largest resident size, of all these */
    bool is_mapping;    /* mapped_bytes was growing when it was last seen with any memory */

    int64_t read_bytes, written_bytes, reaped_faults_at_io;
};

/* Of the children that we have reaped, with all that they had reaped. */
struct tree_reaped {
    double cpu_s;
    int64_t high_bytes, faults;
    bool left_while_mapping;
    int failure;          /* the status of the first orphan that failed by itself, or 0 */
    char failed_name[16]; /* its name, if it had been seen */
};

struct tree;

enum look {
    LOOK_KNOWN, /* at the members; for new ones only now and then */
    LOOK_USUAL, /* for new ones too, if a member may have forked and this host had a birth */
    LOOK_BORN,  /* for new ones too, if this host had a birth */
    LOOK_WHOLE, /* takes no short cut */
};

struct tree *tree_open(void);
void tree_close(struct tree *tree);
/* Starts afresh, with a child that was just spawned. */
void tree_begin(struct tree *tree, pid_t root, bool root_waits, bool in_container);

/* Returns whether any member has run, come or gone. */
bool tree_look(struct tree *tree, enum look depth, double now_s);
void tree_reap(struct tree *tree); /* does not wait */

/* These go by the last look. */
size_t tree_count(const struct tree *tree);
const struct tree_member *tree_at(const struct tree *tree, size_t index); /* parents come first */
uint64_t tree_changes(const struct tree *tree); /* rises when a member comes or goes */
pid_t tree_root(const struct tree *tree);       /* 0 once it has been reaped, with this status: */
int tree_root_status(const struct tree *tree);
bool tree_has_children(const struct tree *tree);
struct tree_reaped tree_reaped(const struct tree *tree);
double tree_cpu_s(const struct tree *tree);
size_t tree_task_count(const struct tree *tree); /* members, without those that only wait */
/* Whether it is the program that was launched, its fork if that waits, or the container's. */
bool tree_is_launched(const struct tree *tree, const struct tree_member *member);
bool tree_is_runnable(const struct tree *tree); /* a member is running, or waiting for a core */
/* Whether a member runs, or waits for a core or a disk, at this very moment. */
bool tree_is_active(const struct tree *tree);
/* Whether a member has read or written anything since the last call. */
bool tree_moved_data(struct tree *tree);
/* So that the next look sees only later peaks. */
void tree_forget_peaks(struct tree *tree);
void tree_forget_failure(struct tree *tree);

void tree_signal(struct tree *tree, int signal);
/* Only to the members that would survive it. Returns whether there was one. */
bool tree_signal_handlers(struct tree *tree, int signal);
/* Kills and reaps until none is left, or it is plain that some cannot die. */
void tree_kill_all(struct tree *tree);
