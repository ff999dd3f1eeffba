#include "agent/disk_wait.h"

#include <errno.h>

#include "base/clock.h"
#include "plan/disk_space.h"

/* Long enough for another program's temporary files to go; a person can simply run it again. */
#define PATIENCE_S 30.0
#define LOOK_INTERVAL_S 0.1
#define FULL_LOOK_INTERVAL_S 1.0 /* looking then means writing a file */

struct disk_wait {
    struct session *session;
    const char *run_dir;
    char *full_path, *reason; /* NULL while there is room */
    double idle_since_s, looked_s;
};

struct disk_wait *disk_wait_open(const char *run_dir, struct session *session)
{
    struct disk_wait *wait = xmalloc(sizeof *wait);
    *wait = (struct disk_wait){.session = session, .run_dir = run_dir};
    return wait;
}

void disk_wait_close(struct disk_wait *wait)
{
    free(wait->full_path);
    free(wait->reason);
    free(wait);
}

void disk_wait_begin(struct disk_wait *wait, const char *path)
{
    if (wait->full_path)
        return;
    wait->full_path = str_dup(path);
    wait->reason = str_printf("room at '%s'", path);
    wait->idle_since_s = wait->looked_s = clock_now_s();
    const char *shortage = disk_space_shortage(path, false);
    session_notice(wait->session,
                   "the file system at '%s' is out of %s; no task starts until there is room", path,
                   shortage ? shortage : "room");
}

static void give_up(struct disk_wait *wait, const char *shortage)
{
    AUTO(error_clear) struct error err = {.code = ENOSPC};
    error_write_what(&err, "the file system at '%s' is out of %s", wait->full_path, shortage);
    error_note(&err, "no result is lost");
    error_hint(&err, "make room there, then 'snug resume'");
    session_fail(wait->session, &err);
}

bool disk_wait_has_room(struct disk_wait *wait, bool busy)
{
    double now_s = clock_now_s();
    if (now_s - wait->looked_s < (wait->full_path ? FULL_LOOK_INTERVAL_S : LOOK_INTERVAL_S))
        return !wait->full_path;
    wait->looked_s = now_s;
    if (!wait->full_path) {
        if (disk_space_shortage(wait->run_dir, false))
            disk_wait_begin(wait, wait->run_dir);
        return !wait->full_path;
    }
    const char *shortage =
        disk_space_shortage(wait->full_path, str_equal(wait->full_path, wait->run_dir));
    if (busy)
        wait->idle_since_s = now_s;
    if (!shortage) {
        str_set(&wait->full_path, NULL);
        str_set(&wait->reason, NULL);
    } else if (now_s - wait->idle_since_s > PATIENCE_S) {
        give_up(wait, shortage);
    }
    return !shortage;
}

const char *disk_wait_reason(const struct disk_wait *wait)
{
    return wait->reason;
}
