/* job_builder: lists a campaign's tasks, compiles its definition, and owns it. It reads no journal
 * of that campaign. */
#pragma once

#include "plan/job_def.h"
#include "store/ledger.h"

/* What it points to is borrowed, and must outlive the builder. */
struct job_setup {
    const struct spec *spec;
    const struct site *site;
    const struct log_rules *rules; /* the user's, or NULL */
    struct reserve reserve;        /* zero unless it runs on a cluster */
    const struct tier *job_tier;   /* in a job of snug's own, the tier that it was sent to */
    bool in_job;                   /* it is a scheduler job's copy of the coordinator's */
    bool will_run;                 /* it is not only planned */
};

struct job_builder;

struct job_builder *job_builder_new(const struct job_setup *setup);
void job_builder_free(struct job_builder **builder); /* accepts NULL; for AUTO */
/* It keeps its address, and is whole once job_builder_compile has succeeded. */
const struct job_def *job_builder_def(const struct job_builder *builder);

/* Before compiling, either list the inputs, or add tasks to the empty list yourself. */
bool job_builder_list(struct job_builder *builder, struct error *err);
struct tasklist *job_builder_tasks(struct job_builder *builder);
/* The ledger gives the caps of the last run, and the key for --env values. */
bool job_builder_compile(struct job_builder *builder, const struct ledger *ledger,
                         struct error *err);
/* Stores the key for --env values, once the run is sure to start. The identity is taken again,
 * since a shard that started at the same time may have stored its own key. */
bool job_builder_store_env_key(struct job_builder *builder, const struct ledger *ledger,
                               struct error *err);
/* Reads the campaigns that --gather names, unless listing has done so. */
bool job_builder_open_gather(struct job_builder *builder, struct error *err);

/* For caps that the user changes during a run. */
void job_builder_set_caps(struct job_builder *builder, const struct caps *caps);
/* Keeps measures, probes' answers and cuts for later runs. Failing is harmless. */
void job_builder_save_caches(struct job_builder *builder);
