/* write_watch: tells a write to a file from a touch, which its timestamps cannot. It uses inotify,
 * so it sees only what this host does. Any number of threads may share one. */
#pragma once

#include <stdint.h>

struct write_watch;

struct write_watch *write_watch_new(void);
void write_watch_free(struct write_watch *self);

/* Zeroed means that nothing is watched. */
struct watched_file {
    int id;
    uint32_t writes, touches, losses; /* how many had been seen when it began */
};

enum watch_result {
    WATCH_SAW_NOTHING, /* or the file could not be watched all the time */
    WATCH_SAW_TOUCH,   /* only new times, a new mode or owner, or a link */
    WATCH_SAW_WRITE,   /* or it was moved or deleted */
};

/* Links are followed. Of a directory, the files directly in it are watched. */
struct watched_file write_watch_begin(struct write_watch *self, const char *path);
/* Stops watching, and zeroes `file`. */
enum watch_result write_watch_end(struct write_watch *self, struct watched_file *file);
