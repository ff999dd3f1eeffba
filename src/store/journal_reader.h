/* journal_reader: reads one journal, each time from where it last stopped, or one record of it by
 * its offset. It keeps no descriptor open. */
#pragma once

#include "store/record.h"
#include "store/rundir.h"

struct journal_reader;

struct record_sink {
    void (*record)(void *context, const struct event *event, int64_t offset);
    void (*damage)(void *context, const char *path, size_t line);
    void *context;
};

/* It lives in the arena, and borrows the run directory. */
struct journal_reader *journal_reader_new(const struct rundir *rundir, const char *stem,
                                          struct arena *arena);
const char *journal_reader_path(const struct journal_reader *reader); /* beneath the campaign */
int journal_reader_open(const struct journal_reader *reader);         /* a descriptor, or -1 */

/* Hands on the records that are new. A missing journal is no failure; a newer format is one. */
bool journal_reader_read(struct journal_reader *reader, const struct record_sink *sink,
                         struct error *err);
bool journal_reader_has_opened(const struct journal_reader *reader); /* so the journal exists */
int64_t journal_reader_offset(const struct journal_reader *reader);  /* how far it has read */
double journal_reader_quiet_s(const struct journal_reader *reader);  /* since we saw it grow */
bool journal_reader_has_hole(const struct journal_reader *reader); /* NULs that may turn to data */

/* Fails if this snug is too old for the format. */
bool journal_reader_check_format(const struct journal_reader *reader, int64_t format,
                                 struct error *err);

/* For reading single records, with a few descriptors cached. */
struct record_cache;

struct record_cache *record_cache_new(void);
void record_cache_free(struct record_cache *cache);
/* The record of this kind at the offset, which lasts until the next call. NULL with errno. */
const struct event *record_cache_read(struct record_cache *cache,
                                      const struct journal_reader *reader, int64_t offset,
                                      enum event_kind kind);
