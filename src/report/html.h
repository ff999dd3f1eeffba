/* html: the report, one page that needs no network. Its words are plain HTML; the plots and the
 * table of tasks are drawn by the scripts in page/ from the data that it carries. */
#pragma once

#include "report/view.h"

/* Leaves a failed write for the caller to find with ferror. */
void html_write(const struct views *views, FILE *stream);
