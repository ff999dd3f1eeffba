/* logs: the files to which an attempt sent its messages, for diagnosis.
 *
 * These are the targets of the command's redirections, its other words that look like a log's
 * name, and such files in {out}. Only what the attempt itself wrote there is read. */
#pragma once

#include "command/template.h"
#include "model/evidence.h"
#include "model/spec.h"

/* The words of a campaign's command that may name a log. */
struct log_names;

struct log_names *log_names_compile(const struct spec *spec, size_t task_count,
                                    const struct template_options *options);
void log_names_free(struct log_names *names); /* accepts NULL */

/* The logs of one attempt. */
struct logs;

/* Call it before the attempt starts: it notes what the named files hold already. NULL where the
 * attempt can have no log. */
struct logs *logs_open(const struct log_names *names, const struct template_values *values);
/* Sets evidence->files, which last until logs_close. Accepts NULL. */
void logs_read(struct logs *logs, struct evidence *evidence);
void logs_close(struct logs *logs); /* accepts NULL */
