/* explain: one task's whole story, attempt by attempt. */
#pragma once

#include "report/view.h"

void explain_add(struct strbuf *out, const struct view *view, const char *id, bool colour);
