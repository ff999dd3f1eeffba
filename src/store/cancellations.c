#include "store/cancellations.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "os/safe_path.h"
#include "store/lines.h"

#define FILE_NAME "journal/tasks.cancel"
#define LOOK_INTERVAL_S 0.5

struct cancellation {
    const char *id;
    uint32_t run_number; /* the latest when it was asked */
};

static const struct codec_field fields[] = {
    FIELD(struct cancellation, "id", id, TEXT),
    FIELD(struct cancellation, "runner", run_number, UINT32),
};
static const struct codec codec = CODEC(struct cancellation, fields, NULL);

struct cancellations {
    const struct ledger *ledger;
    uint32_t run_number;
    double look_at_s;
    int64_t offset;
    struct map ids;
    struct arena arena;
};

bool cancellations_add(const struct ledger *ledger, const struct strvec *ids, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    for (size_t i = 0; i < ids->count; i++)
        line_add(&text, "cancel", &codec,
                 &(struct cancellation){ids->items[i], ledger_latest(ledger)->run_number});
    AUTO(fd_close)
    int fd =
        safe_file(rundir_fd(ledger_rundir(ledger)), FILE_NAME, O_WRONLY | O_CREAT | O_APPEND, 0666);
    return (fd >= 0 && fd_write_all(fd, text.data, text.length) && safe_sync(fd)) ||
           rundir_error(err, "write", rundir_root(ledger_rundir(ledger)), FILE_NAME);
}

struct cancellations *cancellations_open(const struct ledger *ledger, uint32_t run_number)
{
    struct cancellations *self = xmalloc(sizeof *self);
    *self = (struct cancellations){.ledger = ledger, .run_number = run_number};
    return self;
}

void cancellations_close(struct cancellations *self)
{
    if (!self)
        return;
    map_free(&self->ids);
    arena_free(&self->arena);
    free(self);
}

bool cancellations_poll(struct cancellations *self)
{
    double now_s = clock_now_s();
    if (now_s < self->look_at_s)
        return false;
    self->look_at_s = now_s + LOOK_INTERVAL_S;
    AUTO(fd_close)
    int fd = safe_file(rundir_fd(ledger_rundir(self->ledger)), FILE_NAME, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd, .offset = self->offset};
    size_t before = self->ids.count;
    for (struct line line; fd >= 0 && lines_next(&lines, &line);) {
        struct cancellation request = {0};
        if (!line.damaged &&
            codec_read(arena_dup(&self->arena, line.text), &codec, &request, false, &self->arena) &&
            request.id && request.run_number >= self->run_number)
            map_add(&self->ids, request.id, 0);
    }
    self->offset = lines.offset;
    return self->ids.count > before;
}

bool cancellations_has(const struct cancellations *self, const char *id)
{
    return self->ids.count && map_get(&self->ids, id) != MAP_MISSING;
}

bool cancellations_stop(const struct cancellations *self, const struct attempt_spec *attempt)
{
    for (size_t i = 0; self->ids.count && i < attempt->batch.count; i++)
        if (cancellations_has(self, attempt->batch.items[i].id))
            return true;
    return cancellations_has(self, attempt->task->id);
}

void cancellations_record(struct session *session, const struct attempt_spec *attempt)
{
    struct event start = {.kind = EVENT_START,
                          .id = attempt->task->id,
                          .n = attempt->n,
                          .start = {.request = attempt->request, .batch = attempt->batch}};
    struct event end = {.kind = EVENT_END,
                        .id = attempt->task->id,
                        .n = attempt->n,
                        .end = {.status = STATUS_CANCELLED,
                                .usage = {-1, -1, -1, 0, 0},
                                .cost = NAN,
                                .exit_code = -1,
                                .notes = {.detail = "cancelled before it started"}}};
    if (session_record(session, &start))
        session_record(session, &end);
}
