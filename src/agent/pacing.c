#include "agent/pacing.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/safe_path.h"

#define TURN "starting" /* a directory, since mkdir is atomic on every file system */
enum { ABANDONED_S = 60 };

struct pacing {
    double delay_s, free_at_s;
    bool preparing;
    int campaign_fd; /* -1 if this agent is the only one */
    bool has_turn;
    struct stat seen; /* another's turn, and since when */
    double seen_s;
};

struct pacing *pacing_open(const struct spec *spec, const struct ledger *ledger)
{
    if (!(spec->delay_s > 0))
        return NULL;
    bool is_shared = spec->on != ON_LOCAL || spec->shard.count > 1;
    struct pacing *self = xmalloc(sizeof *self);
    *self = (struct pacing){spec->delay_s,
                            .campaign_fd = is_shared ? rundir_fd(ledger_rundir(ledger)) : -1};
    return self;
}

static void give_up_turn(struct pacing *self)
{
    if (self->has_turn)
        unlinkat(self->campaign_fd, TURN, AT_REMOVEDIR);
    self->has_turn = false;
}

void pacing_close(struct pacing *self)
{
    if (self)
        give_up_turn(self);
    free(self);
}

/* Ends the turn of an agent that was killed while it had it. */
static void watch_other(struct pacing *self, double now_s)
{
    struct stat st = {0};
    fstatat(self->campaign_fd, TURN, &st, AT_SYMLINK_NOFOLLOW);
    if (st.st_ino != self->seen.st_ino || st.st_mtime != self->seen.st_mtime ||
        st.st_mtim.tv_nsec != self->seen.st_mtim.tv_nsec) {
        self->seen = st;
        self->seen_s = now_s;
    } else if (now_s - self->seen_s > self->delay_s + ABANDONED_S) {
        unlinkat(self->campaign_fd, TURN, AT_REMOVEDIR);
    }
}

bool pacing_allows(struct pacing *self)
{
    if (!self)
        return true;
    double now_s = clock_now_s();
    if (self->preparing || now_s < self->free_at_s)
        return false;
    if (self->campaign_fd < 0 || (self->has_turn && now_s < self->free_at_s + ABANDONED_S / 2.0))
        return true;
    /* A turn that was held for so long may have been ended by another. */
    self->has_turn = mkdirat(self->campaign_fd, TURN, 0777) == 0 || errno != EEXIST;
    if (self->has_turn)
        self->free_at_s = now_s + self->delay_s;
    else
        watch_other(self, now_s);
    return false;
}

int pacing_wait_ms(const struct pacing *self, int max_ms)
{
    double left_ms = self ? ceil((self->free_at_s - clock_now_s()) * 1000) : 0;
    return left_ms > 0 && left_ms < max_ms ? (int)left_ms : max_ms;
}

void pacing_begin(struct pacing *self)
{
    if (self)
        self->preparing = true;
}

void pacing_end(struct pacing *self)
{
    if (!self)
        return;
    self->preparing = false;
    self->free_at_s = self->has_turn ? 0 : clock_now_s() + self->delay_s;
    give_up_turn(self);
}
