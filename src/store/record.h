/* record: events as the lines of docs/format.md. */
#pragma once

#include "model/event.h"
#include "store/lines.h"

enum { RECORD_FORMAT = 2 };

extern const struct codec record_request_codec, record_batch_codec; /* of a struct request */

void record_add(struct strbuf *out, const struct event *event);
/* The event points into the line and the arena. A command is read only `with_bulky`.
 * False if the line is damaged, or lacks what its kind must have. */
bool record_read(const struct line *line, struct event *event, bool with_bulky,
                 struct arena *arena);
/* The format that the first line of a journal states, even if it is damaged; or 0. */
int64_t record_format(const struct line *line);
/* A deep copy. */
struct header *record_copy_header(const struct header *header, struct arena *arena);
