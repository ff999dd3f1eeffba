/* job_images: records which image each job ran, where the scheduler runs images. A name such as
 * tools:latest may stand for another image at any time, and only a job that has started tells. */
#pragma once

#include "scheduler/job.h"
#include "store/ledger.h"
#include "store/session.h"

/* Records what the rows of a listing show of the campaign's jobs, unless that is known. */
void job_images_record(const struct job_rows *rows, const struct ledger *ledger,
                       struct session *session);
