#include "host/group_guard.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/str.h"
#include "os/file.h"

enum { MAX_GROUPS = 64 };

struct guarded {
    pid_t group;
    int fds[2]; /* either may close first, so both are armed */
};

struct group_guard {
    struct guarded items[MAX_GROUPS];
    size_t count, max_count;
};

static struct guarded *add_pipe(struct group_guard *guard)
{
    if (guard->count >= guard->max_count)
        return NULL;
    struct guarded *added = &guard->items[guard->count];
    if (!fd_open_pipe(&added->fds[0], &added->fds[1]))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(added->fds); i++) {
        fcntl(added->fds[i], F_SETSIG, SIGKILL);
        fcntl(added->fds[i], F_SETFL, O_ASYNC);
    }
    guard->count++;
    return added;
}

struct group_guard *group_guard_open(void)
{
    struct group_guard *guard = xcalloc(1, sizeof *guard);
    guard->max_count = MAX(MIN(MAX_GROUPS, sysconf(_SC_OPEN_MAX) / 16), 1);
    add_pipe(guard);
    return guard;
}

void group_guard_close(struct group_guard *guard)
{
    for (size_t i = 0; i < guard->count; i++) {
        fd_close(&guard->items[i].fds[0]);
        fd_close(&guard->items[i].fds[1]);
    }
    free(guard);
}

/* The kernel remembers the group itself, and not its number, so a later group is never hit. */
static void set_owner(struct guarded *item, pid_t group)
{
    item->group = group;
    for (size_t i = 0; i < ARRAY_LEN(item->fds); i++)
        fcntl(item->fds[i], F_SETOWN, -group);
}

void group_guard_set_first(struct group_guard *guard, pid_t group)
{
    if (guard->count)
        set_owner(&guard->items[0], group);
}

void group_guard_add(struct group_guard *guard, pid_t group)
{
    for (size_t i = 0; i < guard->count; i++)
        if (guard->items[i].group == group)
            return;
    struct guarded *item = NULL;
    for (size_t i = 1; !item && i < guard->count; i++)
        if (kill(-guard->items[i].group, 0) != 0)
            item = &guard->items[i];
    if ((item = item ?: add_pipe(guard)))
        set_owner(item, group);
}
