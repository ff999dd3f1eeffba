/* spec: the settings of one campaign, after flags, file and defaults are merged.
 * Everything is owned, and NULL, empty or 0 where the user said nothing, unless noted. */
#pragma once

#include "base/str.h"
#include "model/caps.h"
#include "model/piece.h"
#include "model/request.h"
#include "model/shard.h"

/* Text that is interpreted later, with its place so that an error can point at it. */
struct setting {
    char *name; /* of a let, probe, env, vary, shrink or select */
    char *text;
    char *where; /* "--mem", or "snug.yaml:7:10" */
};

struct settings {
    struct setting *items;
    size_t count;
};

#define ON_LOCAL NULL /* in place of a scheduler's name */

enum shell_kind { SHELL_BASH, SHELL_SH };
enum infeasible { INFEASIBLE_REFUSE, INFEASIBLE_SKIP, INFEASIBLE_RUN };
enum collect { COLLECT_NONE, COLLECT_JSON, COLLECT_CSV, COLLECT_TSV };

enum { JOBS_AUTO = -1, HALT_NEVER = -1 };

/* --allocation: the parts of a shared job's size that the user has fixed. All but `nodes` and
 * `time_s` are for each node. */
struct allocation_size {
    int64_t cpus, mem_bytes, time_s, gpus, nodes;
};

static inline bool allocation_size_is_given(const struct allocation_size *size)
{
    return size->cpus || size->mem_bytes || size->time_s || size->gpus || size->nodes;
}

struct spec {
    char *dir, *name;      /* both always set */
    struct strvec command; /* empty with `python` */

    /* inputs */
    struct strvec inputs, words, lists; /* INPUT..., after :::, --list */
    bool has_words, nul_separated, dirs;
    bool command_as_given; /* the input is never appended to it */
    char *table, *table_columns, *id;
    struct settings vary;
    struct piece_size chunk;

    /* several tasks in one run of the command */
    int64_t batch_tasks, batch_bytes;
    struct strvec gather; /* each is in `after` too */
    char *by;
    bool partial;

    /* the task's surroundings, and its output */
    struct settings env;
    char *image; /* the container image that tasks run in */
    enum shell_kind shell;
    bool cd_out, quiet, keep_order, tag;

    /* where */
    int64_t jobs; /* JOBS_AUTO by default; 0 is the foreground */
    char *on;     /* a scheduler's name, or ON_LOCAL */
    char *site;
    struct shard shard;

    /* request: formulas, or "auto" */
    struct setting request[RESOURCE_COUNT];
    struct settings lets, probes;
    int64_t probe_time_s;

    /* feasibility */
    struct settings require;
    struct setting spill; /* the margin, a formula */
    enum infeasible infeasible;

    /* caps */
    struct caps caps; /* CAP_UNSET where not mentioned */
    double grow;      /* 0: not given */
    int64_t retries;
    struct settings shrink;
    bool no_stretch;
    char *rules; /* a YAML file of the user's own log rules */

    /* completeness */
    struct strvec expect;
    char *check;
    enum collect collect;
    char *collect_file; /* NULL: standard output */
    char *collect_columns;

    /* liveness */
    int64_t stall_s;
    struct strvec checkpoint;
    char *checkpoint_check;
    int warn_signal;
    int64_t warn_s; /* before the time limit */

    /* which tasks */
    struct strvec depends, writes;
    bool retry_failed, rerun, rerun_stale, keep_results, withdraw_unlisted;
    struct strvec only, after;
    int64_t canary, halt;

    /* long runs */
    bool worker;
    char *python, *on_end;
    double delay_s;
    int64_t recycle, merge_every_s; /* defaults filled in */

    /* cluster */
    char *partition, *account, *project, *setup;
    struct settings select;
    int64_t pack_tasks, pack_s;
    struct allocation_size allocation;
    struct strvec submit_args;
    bool detach;
    char *namespace, *context;
    struct strvec volumes; /* CLAIM or CLAIM:PATH */

    /* Each one-valued option that the user gave, as written, under its YAML key ("max_mem"). */
    struct settings given;
};

static inline bool spec_has_batches(const struct spec *spec)
{
    return spec->batch_tasks || spec->batch_bytes;
}

const struct setting *settings_find(const struct settings *list, const char *name); /* or NULL */
/* Copies the strings. Replaces the item of that name; with a NULL name, always appends. */
void settings_set(struct settings *list, const char *name, const char *text, const char *where);
void settings_free(struct settings *list);
void setting_free(struct setting *setting);

void spec_init(struct spec *spec);        /* the defaults, with no name yet */
void spec_drop_inputs(struct spec *spec); /* and all that says how they become tasks */
void spec_free(struct spec *spec);
