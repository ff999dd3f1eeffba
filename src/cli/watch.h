/* watch: runs campaigns for the user to see: progress, their tasks' output, tables, a summary. */
#pragma once

#include "cli/subcommand.h"
#include "coordinator/sequence.h"

struct presenter watch_presenter(const struct invocation *call); /* borrows the call */
