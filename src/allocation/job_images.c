#include "allocation/job_images.h"

#include "base/map.h"

static void record(const struct job *job, const struct job_row *row, const struct ledger *ledger,
                   struct session *session)
{
    const struct origin *origin = &job->writer.origin;
    struct job_image before = ledger_image(ledger);
    session_record(session, &(struct event){.kind = EVENT_IMAGE,
                                            .ran = {origin->run_number, origin->job,
                                                    .image = {row->image, row->image_digest}}});
    if (job_image_has_moved(before, ledger_image(ledger)))
        session_notice(session, "the image '%s' has changed, so earlier results are stale",
                       row->image);
}

void job_images_record(const struct job_rows *rows, const struct ledger *ledger,
                       struct session *session)
{
    AUTO(map_free) struct map names = {0};
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (!row->name || !row->image || !row->image_digest)
            continue;
        for (size_t i = names.count; i < ledger_submission_count(ledger); i++)
            map_add(&names, ledger_submission_at(ledger, i)->submit.name, (uint32_t)i);
        uint32_t found = map_get(&names, row->name), index = (uint32_t)MAX(row->index, 0);
        const struct submission *of =
            found == MAP_MISSING ? NULL : ledger_submission_at(ledger, found);
        const struct job *job = of && index < of->submit.count ? of->jobs[index] : NULL;
        if (job && !job->image.digest)
            record(job, row, ledger, session);
    }
}
