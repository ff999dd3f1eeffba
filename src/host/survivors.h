/* survivors: processes of tasks whose supervisor was killed together with snug.
 *
 * A supervisor tags itself, and so all its descendants, with a number that names it. The tag is
 * its soft limit on file locks, which Linux has ignored since 2.4. Unlike a variable or a session,
 * that outlasts `env -i` and setsid, and does not travel to a job that a task submits. */
#pragma once

void survivors_tag_self(void);
/* Kills each of the user's processes whose tag names a supervisor that is gone, and waits a few
 * seconds at most for them to end. */
void survivors_kill(void);
