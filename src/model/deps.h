/* deps: the files that an attempt depended on, as docs/format.md records them. */
#pragma once

#include "base/str.h"

/* A file, or all the files of a directory or glob, at one moment. */
struct fingerprint {
    int64_t size_bytes; /* -1: it is missing */
    int64_t mtime_ns;   /* not recorded */
    uint64_t inode;     /* not recorded; 0 for a directory or glob */
    uint64_t mark;      /* of its size, times and inode: while that stays, so does the content. 0 if
                         * it was written so lately that another write might keep the times */
    uint64_t hash;      /* of the content; 0 if it cannot be read */
    uint64_t large;     /* the marks of the files that `hash` only samples, or 0 */
    uint64_t large_written;    /* of their sizes, inodes and mtimes */
    uint64_t large_attributes; /* and their `attributes` */
    int64_t ctime_ns;          /* not recorded */
    uint64_t attributes;       /* not recorded; of its mode, owner and number of links */
};

/* How a file stands now, against its fingerprint. */
enum file_state {
    FILE_SAME,
    FILE_TOUCHED, /* the same content, with another mark */
    FILE_MISSING,
    FILE_DIFFERENT,
    FILE_UNVERIFIED, /* another mark, and too large to compare */
};

enum dep_role {
    ROLE_NAMED, /* by a word, a cell or a value */
    ROLE_INPUT,
    ROLE_INPUT_DIR,
    ROLE_INDEX,
    ROLE_STAGE,    /* an earlier stage's result; the path is beneath the run directory */
    ROLE_DECLARED, /* by --depends: a file, a directory or a glob */
    ROLE_GLOB,     /* the files that a pattern in a shell command matches */
    ROLE_MODULE,   /* one that a worker says it has imported */
    ROLE_CHECK,    /* only --check names it, so a change calls for that and not for a redo */
};

/* What happened to a file while the attempt ran. */
enum dep_change {
    DURING_NOTHING,
    DURING_UNKNOWN,   /* it was not tracked then, or the user has accepted what happened */
    DURING_TOUCHED,   /* it got new times, or the command is known to have written the same again */
    DURING_REWRITTEN, /* it ended as it began, but may have had other content meanwhile */
    DURING_CHANGED,
    DURING_GROWN,    /* only appended to */
    DURING_ARRIVING, /* the same, and it had been written since the run began: it is being copied in
                      */
    DURING_ADDED,    /* a directory got new files, and kept the others */
    DURING_CREATED,  /* it is recorded only so that other attempts do not depend on it */
    DURING_REMOVED,
    DURING_EDITED, /* the command is known to write to it */
};

struct dependency {
    const char *path; /* a relative one starts at the working directory */
    enum dep_role role;
    enum dep_change change;
    uint32_t slot; /* the word of the command that gave it; 0 if that is the same for every task */
    const char *word;         /* that word as the user wrote it, if the file changed */
    struct fingerprint print; /* as the attempt left it, or found it if it was removed */
};

struct dep_list {
    struct dependency *items;
    size_t count;
};

/* All that is needed to tell whether an attempt's outcome is current. */
struct tracking {
    struct dep_list own;
    struct dep_list shared; /* those that every task names, and that the attempt left alone */
    uint64_t shared_hash;   /* filled in: the journal holds each such list once */
    struct dep_list
        results;          /* paths in its {out}, with their sizes; "." stands for a large whole */
    uint64_t named_by;    /* of the command, --depends and --writes; 0: it was not tracked */
    uint64_t checks;      /* of the --expect, --check and --collect that it was held to */
    const char *rejected; /* why it failed those, where they came after the attempt */
    bool edits;           /* a file that it was given */
    bool appends;         /* to a file outside its {out} */
};

/* Whether an outcome is current. Of several reasons why not, the last one here stands. */
enum currency {
    CURRENT,
    CURRENT_TOUCHED,      /* but a mark should be recorded anew */
    STALE_UNPUBLISHED,    /* its writer died before the rename to out/, which a run finishes */
    STALE_UNCHECKED,      /* a file of --check changed, and no run has checked it again */
    STALE_RESULT,         /* it is missing or cut short, or it fails a new check */
    STALE_SHARED,         /* a file that tasks share changed */
    STALE_NOT_REPEATABLE, /* either of those two or STALE_OWN, and a redo would repeat an edit */
    STALE_UNVERIFIED,     /* a file too large to compare has another mark */
    STALE_DURING,         /* a file changed while the attempt ran */
    STALE_OWN,            /* one of its own files changed, or its row */
    STALE_UPSTREAM,       /* its earlier stage is not ok */
    CURRENCY_WITHDRAWN,   /* with its earlier stage, or by a plan that is yet to be recorded */
};

/* A short hash that stands for a word which may be a path. The caller frees it. */
char *dep_path_tag(const char *path);

static inline bool dep_list_has(const struct dep_list *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++)
        if (str_equal(list->items[i].path, path))
            return true;
    return false;
}

static inline bool dep_is_input(const struct dependency *dep)
{
    return dep->role == ROLE_INPUT || dep->role == ROLE_INPUT_DIR;
}

/* Whether it was written while the attempt ran, and the command does not say that it was by it. */
static inline bool dep_changed_meanwhile(const struct dependency *dep)
{
    return dep->change >= DURING_REWRITTEN && dep->change <= DURING_ADDED;
}

/* Whether it is a word, a cell or a let as it stands, such as {} or {reads}. */
static inline bool dep_is_value(const struct dependency *dep)
{
    return dep->word && dep->word[0] == '{' && strchr(dep->word, '}') == strchr(dep->word, 0) - 1;
}
