/* image: the copy of --image that Apptainer runs. It is pulled or converted once, into DIR/.images,
 * which a run directory's campaigns share:
 *
 *     DIGEST/image    a SIF file or a directory, or a link to the user's own
 *     DIGEST/digest   the digest, as text; tasks depend on this file
 *     NAME            a link to the DIGEST that the image's name stood for when it was last looked
 * up
 *
 * Tasks reach both files through NAME, so the digest that they record is that of what they ran. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

/* Whether tasks run through Apptainer: there is an image, and the scheduler does not run it. */
bool image_needs_apptainer(const struct spec *spec);
/* Whether it has a copy yet. */
bool image_is_stored(const struct spec *spec);
/* Looks the name up, and stores the image if its digest is new. If a registry does not answer, the
 * stored copy stands and *warning, which the caller frees, says so. */
bool image_update(const struct spec *spec, const char *apptainer, char **warning,
                  struct error *err);

/* What Apptainer is to run, as an absolute path. The caller frees it. */
char *image_path(const struct spec *spec);
char *image_digest(const struct spec *spec); /* likewise; empty if none is stored */
/* Appends the files whose change is a change of the image. */
void image_dependencies(const struct spec *spec, struct strvec *paths);

/* Lists, as paths, what is stored in a run directory and serves none of its `campaigns`, each
 * given by its name and its --image. */
void image_list_unused(const char *dir, const struct pairs *campaigns, struct strvec *paths);

/* Adds the last thing that Apptainer said on standard error to err, as a note. */
void image_note_failure(struct error *err, const char *said);
