/* evidence: what was seen of an attempt, and what was concluded from it. */
#pragma once

#include "base/str.h"
#include "model/request.h"
#include "model/status.h"

/* Why snug itself ended an attempt. */
enum stop {
    STOP_NONE,
    STOP_MEMORY, /* at its own limit, by snug or by the kernel on snug's behalf */
    STOP_TIME,
    STOP_STALL,     /* no CPU, I/O or output for --stall */
    STOP_TERMINAL,  /* it was waiting for a terminal that it cannot have */
    STOP_PRESSURE,  /* memory ran short around it */
    STOP_LOG_WRITE, /* its output could not be stored */
    STOP_CANCEL,    /* Ctrl-C or `snug cancel` */
    STOP_SHUTDOWN,  /* snug was told to end, cannot go on, or lost the task's supervisor */
    STOP_JOB_ENDS,  /* the scheduler signalled snug's job, and kills it when its grace is over */
};

/* How the scheduler says that the job around an attempt ended. */
enum job_outcome {
    JOB_NO_OUTCOME,
    JOB_COMPLETED,
    JOB_FAILED,
    JOB_OOM,
    JOB_TIMEOUT,
    JOB_CANCELLED,
    JOB_PREEMPTED,
    JOB_NODE_FAILED,
    JOB_OUT_OF_STORAGE, /* its own disk, on the node, was full */
    JOB_NEVER_STARTED,
};

/* Negative where not known. */
struct usage {
    int64_t peak_mem_bytes; /* touched memory, without page cache */
    int64_t peak_vram_bytes;
    int64_t mapped_bytes; /* the most file pages seen mapped at once */
    float elapsed_s, cpu_s;
};

enum shortage { SHORT_OF_NOTHING, SHORT_OF_BYTES, SHORT_OF_INODES, SHORT_OF_QUOTA };

/* The end of a file that the attempt wrote its messages to. */
struct log_file {
    char *path;
    struct strbuf tail;
    bool is_output; /* it took standard output alone, so it may be mostly data */
};

/* Strings are borrowed, and NULL where there is none. */
struct evidence {
    int exit_code;   /* -1: not known, or ended by a signal */
    int signal;      /* 0: none */
    int start_errno; /* the program could not be started */
    enum stop stop;
    const char *stop_detail; /* the particulars, in words */
    struct request limits;   /* those that it ended with */
    struct usage usage;
    double idle_s;         /* how long it had shown no CPU, I/O or output when it ended */
    bool warned;           /* it was sent the --warn signal: its time was nearly up */
    bool brief_excess;     /* a peak above the limit that was too short to stop */
    bool left_running;     /* a process outlived the first for too long, and was killed */
    bool oom_kill_outside; /* the kernel killed part of it for a limit that was not its own */
    bool oom_kill_nearby;  /* the enclosing job's count of memory kills rose while it ran */
    int64_t device_total_bytes, device_free_bytes; /* of its GPU; total 0: no reading */
    enum shortage shortage;                        /* what the file systems showed afterwards */
    const char *shortage_path;
    int64_t disk_free_bytes; /* the fewest bytes free on the file systems looked at; 0: not known */
    enum job_outcome job_outcome;
    const char *job_detail; /* "Slurm job 88213_412 ended OUT_OF_MEMORY" */
    const char *log;        /* the end of standard error; any bytes */
    size_t log_length;
    const char *output; /* the end of standard output, where some programs report failure */
    size_t output_length;
    const struct log_file *files; /* the latest first */
    size_t file_count;
};

enum confidence { CONFIDENCE_CERTAIN, CONFIDENCE_LIKELY, CONFIDENCE_LOW };

struct verdict {
    enum status status;
    enum confidence confidence;
    char *detail;       /* owned; one line for the user; when ok, a caveat or NULL */
    char *evidence;     /* owned; what decided it */
    int64_t need_bytes; /* the least mem or vram that the evidence shows is needed, or 0 */
    bool faulty_device;
};

static inline void verdict_free(struct verdict *verdict)
{
    str_set(&verdict->detail, NULL);
    str_set(&verdict->evidence, NULL);
}

/* Whether a task that reached its time limit had stopped making progress: it was idle for the
 * last half of its run, and at least a minute. */
static inline bool evidence_is_stall(double idle_s, double elapsed_s)
{
    return idle_s >= 60 && idle_s >= elapsed_s / 2;
}
