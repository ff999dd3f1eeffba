/* purge: removes a directory that a task has had its way with. */
#pragma once

/* As rm -rf, whatever the permissions and however deep. It follows no link, enters no mount, and
 * leaves what cannot be removed. */
void purge(const char *path);
