/* round: shows a later coordinator of a detached run as the command that began the run. */
#pragma once

#include "coordinator/round.h"

round_coordinator round_as_first_command;
