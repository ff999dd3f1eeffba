/* scratch_links: keeps what links in {out} lead to in scratch space, which is about to go. */
#pragma once

/* Replaces each link beneath `out` that leads into or through `scratch` by a copy of its target.
 * Returns NULL, or why one could not be. */
char *scratch_links_keep(const char *out, const char *scratch);
