/* explain: one task's whole story, attempt by attempt. */
#pragma once

#include "report/view.h"

void explain_add(struct strbuf *out, struct ledger *ledger, const char *id, bool colour);
