/* secrets: keeps the values of --env out of the report, which is made to be sent to others. */
#pragma once

#include "report/view.h"

struct secrets;

/* Those of every run of every campaign. The caller frees them. */
struct secrets *secrets_of(const struct views *views);
void secrets_free(struct secrets **secrets); /* for AUTO */

/* Both give a copy with each value replaced by ***, which the caller frees; NULL stays NULL.
 * The first is for snug's own words and for ids, where a value as short as "1" is no secret. */
char *secrets_mask(const struct secrets *secrets, const char *text);
/* For what may quote a task. It also masks short values, as whole words, and values that were cut.
 * Where the values cannot be read, as in another user's run, it gives a remark in place of the
 * text. */
char *secrets_mask_output(const struct secrets *secrets, const char *text);
