/* books: the ledger's inside, shared by the files of store/ and by nothing else. */
#pragma once

#include "store/ledger.h"
#include "store/record.h"

enum { ENTRIES_PER_PAGE = 512, NOTES_CACHED = 256, JOURNALS_CACHED = 64 };

/* A decision, or the note of an infeasible or waiting task, made after attempt n. */
struct mark {
    struct mark *next;
    enum event_kind kind;
    uint32_t n;
    uint64_t rank; /* of its writer */
    const char *note;
    struct decision decision[]; /* one, for EVENT_DECISION */
};

struct entry {
    struct history history;
    struct mark *marks;
};

/* How far one journal has been read. */
struct reading {
    const char *stem; /* "k" or "k.m" */
    int64_t offset;
    size_t line;
    int64_t hole_offset, hole_line_offset; /* a NUL that may yet turn into data; or 0 */
    size_t hole_line;
    double grew_s;     /* when we last saw it grow, on our own clock */
    double missing_s;  /* since when a job that has not begun is unlisted, on that clock; or 0 */
    bool ours;         /* we write it, and fold as we do */
    bool cancelled;    /* a job that was cancelled before its tasks began */
    bool bad_snapshot; /* it has one that cannot be used */
    uint32_t last_submitted; /* the highest first job of its submissions */
    struct history **running;
    size_t running_count, running_room;
};

struct books {
    char *root; /* DIR/NAME; NULL in memory */
    int fd;     /* of root, or -1 while it does not exist */
    struct process self;
    const char *own_job_id;
    bool had_no_attempts; /* attempts/ did not exist at our claim */
    struct arena arena;
    struct arena completed; /* what books_complete adds to the event at hand */

    struct entry **pages;
    size_t page_count;
    struct map ids;
    struct writer **writers;
    size_t writer_count;
    struct map stems; /* to positions in `writers` */
    const char **texts;
    size_t text_count;
    struct map text_index; /* each text that may repeat is kept once */
    struct map names;      /* the ids whose directory is not the default */
    const struct attempt_notes *notes[NOTES_CACHED];

    /* For reading single records back. */
    struct {
        const struct writer *writer;
        int fd;
    } journals[JOURNALS_CACHED];
    struct lines lines;
    struct arena scratch;
    struct event record;
};

/* fold.c */
struct entry *books_entry(struct ledger *ledger, const char *id); /* adds it if it is new */
const char *books_text(struct books *books, const char *text);
void books_settle(struct ledger *ledger, struct history *history, const struct event *cause);
/* `offset` is where the record is in the writer's journal. */
void books_fold(struct ledger *ledger, struct writer *writer, const struct event *event,
                int64_t offset);
struct attempt *books_find_attempt(struct history *history, uint32_t n); /* or NULL */
bool books_is_of_task(const struct event *event);
bool books_has_content(const struct stream *stream);

/* writers.c */
struct writer *books_writer(struct ledger *ledger, uint32_t runner, uint32_t job); /* adds, too */
void books_fold_writer(struct ledger *ledger, struct writer *writer, const struct event *event);
void books_set_over(struct ledger *ledger, struct writer *writer);

/* ledger.c */
bool books_open_root(struct ledger *ledger, bool create, struct error *err);
bool books_read(struct ledger *ledger, struct writer *writer, struct error *err);
int books_open_journal(const struct ledger *ledger, const struct writer *writer);
/* Appends the journals that exist, in order, each as k << 32 | m. False with errno. */
bool books_list(int campaign_fd, uint64_t **journals, size_t *count);
/* The header of runner k, as an event that points into the arena; not folded. EVENT_UNKNOWN if
 * the journal has none. False, with errno, if there is no journal. */
bool books_peek(int campaign_fd, uint32_t runner, struct event *event, struct arena *arena);
/* A warning that the caller completes, or NULL when there are enough. */
struct error *books_warning(struct ledger *ledger);

/* judge.c */
enum { HEARTBEAT_S = 30, SILENCE_S = 180 };
void books_judge(struct ledger *ledger, struct writer *writer, const struct job_oracle *oracle);

/* streams.c: NULL with errno. It lasts until the next record is read back. */
const struct event *books_end_record(struct ledger *ledger, const struct attempt *attempt);

/* outputs.c */
char *books_stream_path(const struct ledger *ledger, const char *id, uint32_t n,
                        enum stream_kind which); /* beneath the campaign */
void books_drop_empty_folders(const struct ledger *ledger, const struct writer *writer);

/* journal.c: begins to append to a journal whose header is written and not yet folded. */
struct journal *books_begin_journal(struct ledger *ledger, const struct event *header,
                                    size_t header_bytes, struct error *err);

/* kept.c */
bool books_keep_file(const struct books *books, const char *name, const void *bytes, size_t length,
                     bool executable, struct error *err);

/* complete.c */
/* Sets what model/event.h calls "filled in", but for a header's. */
void books_complete(struct ledger *ledger, const struct writer *writer, struct event *event);

/* What the working directory keeps when it is renamed; 0 if that cannot be had. */
uint64_t books_cwd_mark(void);
