/* What the files that write the report share. */
#pragma once

#include "report/secrets.h"

/* Writes formatted text so that it is text and nothing else, in an element or an attribute. */
void html_text(FILE *stream, const char *format, ...) PRINTF(2, 3);
/* With \xNN for each byte that would not show, but for newlines. The caller frees it. */
char *html_visible(const char *text);
/* The style sheet's class for a status: good, bad, warn or open. */
const char *html_kind(enum status status);
/* The end of the task's last log, as printable lines, masked; the caller frees it. */
char *html_log(struct ledger *ledger, const struct task_view *task_view,
               const struct secrets *secrets);

void html_write_state(const struct views *views, FILE *stream);
void html_write_cost(const struct views *views, FILE *stream);
void html_write_data(const struct views *views, FILE *stream);
