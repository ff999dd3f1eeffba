/* html_sample: which tasks a page has room for. The tasks of one campaign and status are a group.
 * Small groups, as failures usually are, stay whole, and the others are thinned evenly. The tasks
 * with a campaign's largest peak and longest time always stay. */
#pragma once

#include "report/view.h"

struct html_sample;

struct html_sample *sample_new(const struct views *views);
void sample_free(struct html_sample **sample); /* for AUTO */

/* Ask once for each task, in order, and tell what each wanted one took. */
bool sample_wants(struct html_sample *sample, size_t campaign, size_t task, enum status status);
void sample_took(struct html_sample *sample, size_t campaign, enum status status, size_t bytes);

struct sample_count {
    size_t kept, all;
};

struct sample_count sample_count(const struct html_sample *sample, size_t campaign,
                                 enum status status);
