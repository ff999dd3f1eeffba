/* outputs: the directories of attempts and results.
 *
 *     attempts/<task>/<n>/{out/, stdout, stderr, result, members}    out/<task>/
 *
 * To commit a success: outputs_sync; append the `ok`; then, if it has an {out}, journal_sync and
 * outputs_publish. A task without {out} whose streams are small needs none of these, and leaves
 * no file. No link inside the run directory is followed. Returned paths begin with the ledger's
 * `dir`, and the caller frees them. */
#pragma once

#include "os/mapping.h"
#include "store/ledger.h"

/* Where one attempt keeps its files. The functions that take it are safe on any thread. */
struct place {
    int campaign_fd;  /* borrowed from the ledger */
    const char *root; /* DIR/NAME, borrowed */
    char *task;       /* <task> */
    uint32_t n;
    bool unused; /* nothing can be left there from earlier runs */
};

/* The place of a follower's attempt, and its result, are those of its batch's leader. */
struct place outputs_place(const struct ledger *ledger, const char *id, uint32_t n);
void place_free(struct place *place); /* for AUTO */

char *outputs_out_path(const struct place *place);     /* {out} */
char *outputs_members_path(const struct place *place); /* {members}, which is absolute */
char *outputs_stream_path(const struct place *place, enum stream_kind which);
/* The same beneath the campaign. */
char *outputs_stream_name(const struct ledger *ledger, const char *id, uint32_t n,
                          enum stream_kind which);
char *outputs_result_path(const struct ledger *ledger, const char *id); /* out/<task> */
/* How the path of {out} ends, while its attempt runs and once it is published. */
struct out_move {
    char *from, *to; /* "/attempts/<task>/<n>/out" and "/out/<task>" */
};

struct out_move outputs_move(const struct place *place);
void out_move_free(struct out_move *move); /* for AUTO */
/* What a failed attempt left in its {out}, wherever that now is; NULL if there is nothing.
 * For checkpoints: ask after outputs_prepare of the next attempt, which moves it. */
char *outputs_partial_path(const struct place *place);

/* Before every start: moves the previous attempt's {out} aside, clears what an unrecorded attempt
 * of this number left, and with `with_out` creates {out}. err->code tells a full disk. */
bool outputs_prepare(const struct place *place, bool with_out, struct error *err);
bool outputs_write_members(const struct place *place, const struct strbuf *text, struct error *err);
/* Writes a stream that is too large for the journal to its file. */
bool outputs_write_stream(const struct place *place, enum stream_kind which, const char *bytes,
                          size_t length, struct error *err);
/* The same, from what is left to read of `fd`. */
bool outputs_copy_stream(const struct place *place, enum stream_kind which, int fd,
                         struct error *err);
/* Opens a stream's file as text. Past limit_bytes, err->code is EFBIG. */
bool outputs_map_stream(const struct place *place, enum stream_kind which, size_t limit_bytes,
                        struct mapping *text, struct error *err);
/* Waits until {out} and the streams' files are on the disk. */
bool outputs_sync(const struct place *place, struct error *err);
/* Renames {out} to out/<task>, in place of any older result. If it fails, the run must not stop
 * as STOPPED_FINISHED: the next one then finishes the rename. */
bool outputs_publish(const struct place *place, struct error *err);
/* After outputs_publish, for a task that wrote the path of its {out} down: leaves a link there that
 * leads to the result. It does nothing where links cannot be made. */
void outputs_forward(const struct place *place);
/* Moves out/<task>, if it is there, back to the {out} of the attempt that made it. */
bool outputs_unpublish(const struct place *place, struct error *err);
/* After a failure with an {out}: removes the attempt's directories if they are empty. */
void outputs_drop_empty(const struct place *place);
/* Once its end is recorded with that stream: removes the file that showed it meanwhile. */
void outputs_drop_stream(const struct place *place, enum stream_kind which);
/* When a run ends: removes the empty folders that its attempts shared. */
void outputs_drop_empty_folders(const struct ledger *ledger, const struct writer *writer);

/* Whether the task succeeded, and its writer ended before it had moved the result to out/. */
bool outputs_is_unpublished(const struct ledger *ledger, const struct history *history);
/* Finishes the renames that writers who are over left undone: of a shard, right after
 * claim_run and before any redo; or of one task, when its job has died. */
bool outputs_recover(const struct ledger *ledger, struct shard shard, struct error *err);
bool outputs_recover_task(const struct ledger *ledger, const struct history *history,
                          struct error *err);
