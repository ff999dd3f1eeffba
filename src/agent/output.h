/* output: an attempt's standard output, standard error and collected result. Each is held in memory
 * for the journal while it is small, and is a file of the attempt otherwise. */
#pragma once

#include "agent/binding.h"
#include "host/pool.h"

struct output;

struct output *output_new(const struct binding *binding, const struct pool_event *ended);
void output_free(struct output *output); /* accepts NULL */

/* What is in memory of a stream, which the caller may change. */
struct strbuf *output_text(struct output *output, enum stream_kind which);
/* Whether more of it is in a file. */
bool output_is_in_file(const struct output *output, enum stream_kind which);
/* Verifies the text for --collect: a worker's answer, the named file, or standard output. On false,
 * err->what can stand as the detail of `incomplete`. */
bool output_collect(struct output *output, struct error *err);
/* Whether the attempt has an {out}, or a stream that needs a file. */
bool output_has_files(const struct output *output);
/* Writes the streams that are too large for the journal to their files. */
bool output_store(struct output *output, struct error *err);
/* Sets the record's streams and analysis errors, which borrow from the output. */
void output_fill(const struct output *output, struct end *end);
