/* suspend: makes Ctrl-Z stop the tasks with snug, though they are in other sessions.
 *
 * A thread takes SIGTSTP, so that it works even while snug is blocked writing to a pager. */
#pragma once

struct suspend;

/* Blocks SIGTSTP, so call it before starting any other thread. On NULL, errno says why. */
struct suspend *suspend_open(void);
int suspend_fd(const struct suspend *suspend); /* readable while snug is stopped */
void suspend_close(struct suspend *suspend);   /* accepts NULL */
