/* Whether writers are over, by the rules of docs/format.md. */
#include "store/books.h"

#include "base/clock.h"
#include "store/process.h"

/* A job outlives a runner that was killed inside it, and one that is requeued keeps its id. So a
 * live job vouches only for a writer that was heard of lately, and never for one in our own job. */
static enum liveness ask_scheduler(const struct ledger *ledger, const struct writer *writer,
                                   const struct job_oracle *oracle)
{
    const struct header *header = writer->header;
    if (!oracle || !oracle->ask || header->inside == ON_LOCAL || !header->job_id ||
        str_equal(header->job_id, ledger->books->own_job_id))
        return LIVENESS_UNKNOWN;
    enum liveness answer = oracle->ask(oracle->context, header->inside, header->job_id);
    bool is_silent = !header->job && clock_wall_s() - writer->heard_s > SILENCE_S;
    return answer == LIVENESS_LIVE && is_silent ? LIVENESS_UNKNOWN : answer;
}

static bool is_lost(struct ledger *ledger, const struct pack *pack, const struct job_oracle *oracle)
{
    double *missing_s = &pack->writer.reading->missing_s, now_s = clock_now_s();
    for (size_t i = 0; i < ledger->runner_count; i++) /* one that runs sees to its jobs itself */
        if (ledger->runners[i]->origin.runner >= pack->writer.origin.runner &&
            ledger->runners[i]->liveness != LIVENESS_OVER)
            return false;
    bool missing = oracle->ask_unbegun(oracle->context, pack) == LIVENESS_OVER;
    *missing_s = !missing ? 0 : *missing_s > 0 ? *missing_s : now_s;
    AUTO(error_clear) struct error unread = {0};
    /* A job may have come and gone since we looked for its journal. */
    return missing && now_s - *missing_s >= oracle->patience_s &&
           ledger_refresh_job(ledger, pack->writer.origin.runner, pack->writer.origin.job,
                              &unread) &&
           !pack->begun;
}

static enum liveness find_liveness(const struct ledger *ledger, const struct writer *writer,
                                   const struct job_oracle *oracle)
{
    /* A runner whose header is damaged owns no shard that we know of. If it lives, it stops when
     * it finds a successor. */
    if (!writer->header)
        return !writer->origin.job && writer->reading->offset ? LIVENESS_OVER : LIVENESS_UNKNOWN;
    enum liveness liveness = process_liveness(&ledger->books->self, &writer->header->process);
    return liveness == LIVENESS_UNKNOWN ? ask_scheduler(ledger, writer, oracle) : liveness;
}

void books_judge(struct ledger *ledger, struct writer *writer, const struct job_oracle *oracle)
{
    if (writer->liveness == LIVENESS_OVER || writer->reading->ours)
        return;
    enum liveness liveness = find_liveness(ledger, writer, oracle);
    bool by_silence = liveness == LIVENESS_UNKNOWN && writer->header &&
                      clock_now_s() - writer->reading->grew_s >= SILENCE_S;
    if (liveness != LIVENESS_OVER && !by_silence) {
        writer->liveness = liveness;
        return;
    }
    /* Its last words may have come since we read. A journal that cannot be read proves nothing. */
    AUTO(error_clear) struct error unread = {0};
    int64_t offset = writer->reading->offset;
    if (books_read(ledger, writer, &unread) && !(by_silence && writer->reading->offset != offset))
        books_set_over(ledger, writer);
}

void ledger_judge(struct ledger *ledger, const struct job_oracle *oracle)
{
    for (size_t i = 0; i < ledger->books->writer_count; i++)
        books_judge(ledger, ledger->books->writers[i], oracle);
    for (size_t i = 0; oracle && oracle->ask_unbegun && i < ledger->pack_count; i++) {
        struct pack *pack = ledger->packs[i];
        if (pack_is_open(pack) && !pack->begun && is_lost(ledger, pack, oracle))
            books_set_over(ledger, &pack->writer);
    }
}
