/* container: the wrapper that makes a process run in --image, through Apptainer. Every process of
 * a campaign passes through container_wrap: commands, workers, checks and probes. */
#pragma once

#include "command/template.h"

struct container;

enum container_use {
    CONTAINER_PLANNED, /* commands are only shown, so nothing is pulled or started */
    CONTAINER_LATEST,  /* the image's name is looked up first */
    CONTAINER_STORED,  /* in a job: the coordinator has looked it up */
};

/* Borrows spec. Leaves *container NULL where tasks do not run through Apptainer. */
bool container_open(struct container **container, const struct spec *spec, enum container_use use,
                    struct error *err);
void container_free(struct container *container); /* accepts NULL */

const char *container_warning(const struct container *container); /* or NULL */
const char *container_bash(const struct container *container);    /* NULL if the image has none */
uint64_t container_hash(const struct container *container);       /* of the image's digest */
/* Whether the image can start this program. True also where that cannot be learned. */
bool container_has_program(const struct container *container, const char *name);

/* What a process is run for. All is borrowed. */
struct container_task {
    const struct template_values *values;
    const struct template *const *templates; /* whose paths it may use */
    size_t template_count;
    size_t column_count;
    const char *cwd; /* NULL: ours */
};

/* Appends the words that go before a command's own, and rewrites `env`, a list of changes as
 * host/pool.h takes it, so that they hold inside. Threads may share a container. */
void container_wrap(const struct container *container, const struct container_task *task,
                    struct strvec *prefix, struct strvec *env);
