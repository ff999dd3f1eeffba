/* setup_script: what --setup has a shell source, and the environment that results on this host. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* Appends its text: that of the file that `setup` names, or else the option's own. */
bool setup_script_read(const char *setup, struct strbuf *text, struct error *err);
/* Sources it in a login bash, as a job does, and appends all that is exported then, as NAME=VALUE.
 * What it prints is shown only if it fails. */
bool setup_script_run(const char *setup, struct strvec *environment, struct error *err);
