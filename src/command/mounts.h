/* mounts: which of the host's paths to bind into a container, so that a task finds the files that
 * it names and none of the image's own is hidden.
 *
 * A path is reached by binding the highest directory above it that the image does not use, such as
 * /scratch. Tasks then mostly need the same few mounts, and so can share a worker. */
#pragma once

#include "base/str.h"

enum mount_need {
    MOUNT_NAMED, /* a word of the command: where the image has such a path, it means that one */
    MOUNT_GIVEN, /* an input, {out} or the like, which is always the host's */
};

/* Adds what makes `path` reachable, through any links, to `mounts`. None lies beneath another.
 * `in_image` has the image's paths of two parts, such as /opt/conda. */
void mounts_add(struct strvec *mounts, const struct strvec *in_image, const char *path,
                enum mount_need need);
