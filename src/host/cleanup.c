#include "host/cleanup.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "host/leftovers.h"

/* Leftovers are not idle while they use this much of a core. */
#define WORKING_SHARE 0.05

struct cleanup {
    struct tree *tree;
    double cpu_s; /* when they were last judged */
    bool has_judged, has_killed;
    char *unfinished;
};

struct cleanup *cleanup_open(struct tree *tree)
{
    struct cleanup *self = xmalloc(sizeof *self);
    *self = (struct cleanup){.tree = tree};
    return self;
}

void cleanup_close(struct cleanup *self)
{
    free(self->unfinished);
    free(self);
}

void cleanup_begin(struct cleanup *self)
{
    free(self->unfinished);
    *self = (struct cleanup){.tree = self->tree};
}

void cleanup_note_end(struct cleanup *self)
{
    self->cpu_s = tree_cpu_s(self->tree);
}

/* Whether they have used a core since the last call. */
static bool are_working(struct cleanup *self)
{
    double cpu_s = tree_cpu_s(self->tree), used_s = cpu_s - self->cpu_s;
    self->cpu_s = cpu_s;
    return used_s >= WORKING_SHARE * CLEANUP_GAP_S;
}

/* A process that holds much memory or a GPU can take seconds to die of the task's `kill -9`. */
static bool any_is_dying(const struct tree *tree)
{
    for (size_t i = 0; i < tree_count(tree); i++)
        if (tree_at(tree, i)->stat.state != 'Z' || tree_at(tree, i)->stat.threads > 1)
            if (proc_has_pending(tree_at(tree, i)->pid, SIGKILL))
                return true;
    return false;
}

bool cleanup_waits(struct cleanup *self, const char *out, const char *tmpdir, bool has_time)
{
    bool had_killed = self->has_killed, working = !tree_root(self->tree) && are_working(self);
    AUTO(str_free)
    char *rest = leftovers_end_idle(self->tree, out, tmpdir, working, &self->has_killed);
    if (!self->has_judged) {
        tree_forget_failure(self->tree);
        self->has_judged = !any_is_dying(self->tree);
    }
    if (!rest)
        return false;
    if (has_time || self->has_killed != had_killed)
        return true;
    str_set(&self->unfinished, str_printf("a process that it left running was killed %s; end the "
                                          "command with 'wait', or 'kill' that process yourself",
                                          rest));
    return false;
}

/* One that fails sooner may be a server that the task has just stopped, and one that fails later
 * may have lost its idle server to us. */
void cleanup_note_failure(struct cleanup *self)
{
    struct tree_reaped reaped = tree_reaped(self->tree);
    if (!reaped.failure || !self->has_judged || self->has_killed || self->unfinished)
        return;
    AUTO(str_free) char *name = text_printable(*reaped.failed_name ? reaped.failed_name : "?");
    bool exited = WIFEXITED(reaped.failure);
    self->unfinished = str_printf(
        "a process that it left running ('%s') failed with %s %d; end the command with 'wait'",
        name, exited ? "exit status" : "signal",
        exited ? WEXITSTATUS(reaped.failure) : WTERMSIG(reaped.failure));
}

bool cleanup_has_killed(const struct cleanup *self)
{
    return self->has_killed;
}

const char *cleanup_unfinished(const struct cleanup *self)
{
    return self->unfinished;
}
