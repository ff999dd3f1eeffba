/* wire: the frames that pass between the pool and a supervisor. Both ends are the same build of
 * the same program, so structs travel as they are, followed by what their pointers point to. */
#pragma once

#include "host/oom.h"
#include "host/pool.h"

enum wire_kind {
    /* To a supervisor. While it is idle, it ignores what was meant for the launch that ended. */
    WIRE_LAUNCH,
    WIRE_STRETCH, /* struct request */
    WIRE_REFUSE,  /* enum resource */
    WIRE_PAUSE,   /* nothing: the answer about memory will take a while */
    WIRE_STOP,    /* struct stop_order */
    WIRE_LOOK,    /* nothing: look at the launch now, and answer with WIRE_LOOKED */
    WIRE_RETIRE,  /* nothing: end the idle worker */
    WIRE_CROWDED, /* nothing: there are many slots now, so look at a steady task less often */
    /* From one. */
    WIRE_USAGE,  /* int64_t bytes */
    WIRE_ASK,    /* struct limit_question */
    WIRE_LOOKED, /* bool: it is within its memory limit, and not ending */
    WIRE_REPORT,
};

struct stop_order {
    enum stop why;
    bool at_once;
};

struct limit_question {
    enum resource resource;
    int64_t in_use_bytes;
    double idle_s;
};

struct launch_report {
    struct pool_event event;
    int64_t touched_bytes; /* the part of the peak that is certainly not the program's code */
    struct oom_findings oom;
    bool in_cgroup, has_worker, had_children;
    bool is_stuck; /* it has a process that cannot be killed, so it must take no more tasks */
};

struct wire {
    int fd;
    struct strbuf in;
    size_t taken;
};

/* `bytes` lasts until the next wire_fill, and need not be aligned. */
struct frame {
    enum wire_kind kind;
    const char *bytes;
    size_t length;
};

/* Reads what has arrived, without waiting. False once the other end is gone. */
bool wire_fill(struct wire *wire);
bool wire_next(struct wire *wire, struct frame *frame);

/* These wait for room, and are false if the other end is gone. */
bool wire_send(const struct wire *wire, enum wire_kind kind, const void *bytes, size_t length);
bool wire_send_launch(const struct wire *wire, const struct launch *launch);
bool wire_send_report(const struct wire *wire, const struct launch_report *report);
/* Whether the other end has read all that was sent. */
bool wire_is_drained(const struct wire *wire);

/* A launch that owns its strings. A zeroed copy is empty, and reading reuses its storage. */
struct launch_copy {
    struct launch launch;
    struct strbuf text;
    char **words;
};

void wire_read_launch(const struct frame *frame, struct launch_copy *copy);
void launch_copy_free(struct launch_copy *copy);
/* The report points into the frame. */
void wire_read_report(const struct frame *frame, struct launch_report *report);
