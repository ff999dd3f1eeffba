/* size: a campaign's formulas, compiled together, and what they give for each task.
 *
 * A sizer never changes once open, so any number of threads may use it. It reads nothing
 * itself: measures and probes come through `struct facts`, and only when a formula needs them. */
#pragma once

#include "model/facts.h"
#include "model/worklist.h"
#include "policy/route.h"

enum { SIZER_MAX_NAMES = 1000 }; /* lets, probes, requirements and floors together */

struct sizer;

/* The pointers are borrowed for the sizer's life. */
struct sizer_setup {
    const struct spec *spec;
    const struct strvec *columns; /* of the task list; NULL: none */
    const struct site *site;
    struct caps caps; /* merged with those recorded; CAP_UNSET reads as none */
    struct reserve reserve;
};

/* Parses every formula, binds its names and checks its dimensions. NULL on failure. */
struct sizer *sizer_open(const struct sizer_setup *setup, struct error *err);
void sizer_close(struct sizer *sizer); /* accepts NULL */

/* Every measure but size that some formula may ask for, each once, so that one pass over a file
 * can take them all. */
const struct measure *sizer_measures(const struct sizer *sizer, size_t *count);
/* The lets, the probes, then any of {tier_vram}, {gpu_memory} and {spill_fraction} that is used as
 * a placeholder: the order of `struct sizing`'s values. */
const struct strvec *sizer_names(const struct sizer *sizer);
/* Adds to `names` the let or probe called `name` and all that it depends on, without repeats.
 * It does not look through parts of the request, which are no part of a campaign's identity. */
void sizer_reach(const struct sizer *sizer, const char *name, struct strvec *names);
/* Appends the probes, and the lets that are made from one or from the input's path. A measure, or a
 * part of the request, does not pass the path on. */
void sizer_names_from_input(const struct sizer *sizer, struct strvec *names);
/* Appends the lets and probes that may differ between the members of one --batch or --gather. Those
 * in --by do not, and a gather's measures and columns are its own. */
void sizer_names_of_members(const struct sizer *sizer, struct strvec *names);
/* Whether mem or time is to be learned: it is `auto`, or is so by default. */
bool sizer_is_auto(const struct sizer *sizer, enum resource which);
/* Whether a part that the user left out is `auto`: mem under a cap, and time under a cap on a
 * cluster, where a long request waits longer. */
bool sizer_learns_by_default(const struct spec *spec, const struct caps *caps, enum resource which);

/* One task, and what is settled about it. Only `task` and `facts` are required. */
struct sizer_query {
    const struct task *task;
    const struct facts *facts;
    /* The request as it has grown. NULL: the first, from the formulas. */
    const struct request *request;
    /* For the `auto` parts of a first request. 0: the cap, or the most that the site holds. */
    int64_t auto_mem_bytes, auto_time_s;
    /* The attempt's share of its device and the device's total; 0 where it has none. */
    int64_t gpu_share_bytes, gpu_total_bytes;
    bool predict_device;        /* instead, assume a card of the smallest routed tier */
    const struct pairs *shrunk; /* --shrink names with their values as plain numbers, or NULL */
};

/* The query that gives a planned task's request again, with a predicted device. */
struct sizer_query sizer_query_of(const struct worklist *plan, const struct planned *item,
                                  const struct facts *facts);

/* Fills in all of `planned` but `task`; `resumed` is whether the query gave the request. Every let
 * and probe is evaluated too, so that a bad one is found before anything runs. An infeasible task
 * is no failure. On failure the error names the task. */
bool sizer_plan(const struct sizer *sizer, const struct sizer_query *query, struct planned *planned,
                struct error *err);

struct sized_value {
    const char *name;
    const char *text; /* for a placeholder; NULL if it cannot be had and nothing needs it yet */
    bool is_number;   /* then `text` is a JSON number too: bytes, seconds or plain */
    double number;
    bool may_shrink; /* --shrink lists it, with this floor: */
    double floor;
};

/* All that the formulas say of one attempt. */
struct sizing {
    struct request request;
    struct routing routing; /* with this task's spill margin: for route_find on another request */
    struct route route;
    const char *reason;         /* one line on why it is infeasible, or NULL */
    struct sized_value *values; /* as sizer_names */
    size_t value_count;
    int64_t gpu_memory_bytes; /* 0: no device */
    double spill_fraction;    /* to three decimals; 0 without --spill or a device */
    struct arena arena;
};

/* `sizing` needs no initialising, and must be freed whatever the result. */
bool sizer_evaluate(const struct sizer *sizer, const struct sizer_query *query,
                    struct sizing *sizing, struct error *err);
void sizing_free(struct sizing *sizing);

/* What a request might be learned from, by names that a formula can use: size on disk, the lets and
 * probes that do not depend on an `auto` part or the device, then the columns. */
const struct strvec *sizer_feature_names(const struct sizer *sizer);
/* One value for each name: NAN where it is text or cannot be had. */
void sizer_features(const struct sizer *sizer, const struct task *task, const struct facts *facts,
                    double *values);
/* How a formula writes a feature as a plain number, judged on one task: "atoms", "size/1B",
 * "span/1s", "area/1B^2". Owned. */
char *sizer_feature_as_number(const struct sizer *sizer, size_t feature, const struct task *task,
                              const struct facts *facts);

/* For a plan with infeasible tasks: how many fall short, the worst with every number in its sum,
 * and the settings that would fix it. */
void sizer_refuse(const struct sizer *sizer, const struct worklist *plan, const struct facts *facts,
                  struct error *err);

/* What a change to a let or probe would move, as bits: 1 << RESOURCE_x, and these. */
enum {
    MOVES_SPILL = 1 << RESOURCE_COUNT,
    MOVES_REQUIRE = MOVES_SPILL << 1,
    MOVES_COMMAND = MOVES_SPILL << 2, /* through a let's or probe's placeholder */
};

/* `name` may also be a column, a part of the request ("mem"), whose own bit is then left out, or
 * "spill". */
unsigned sizer_moves(const struct sizer *sizer, const char *name);
