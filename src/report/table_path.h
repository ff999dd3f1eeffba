/* table_path: where a campaign's tables lie. */
#pragma once

#include "os/file.h"
#include "store/ledger.h"

/* DIR/NAME followed by `suffix`; the caller frees it. */
static inline char *table_path(const struct ledger *ledger, const char *suffix)
{
    AUTO(str_free) char *name = str_printf("%s%s", ledger_name(ledger), suffix);
    return path_join(ledger_dir(ledger), name);
}
