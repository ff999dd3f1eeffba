#include "report/batch_rows.h"

struct batch_rows {
    const struct view *view;
    struct strvec *rows; /* for each task */
    bool *is_dealt;
};

struct batch_rows *batch_rows_new(const struct view *view)
{
    struct batch_rows *self = xmalloc(sizeof *self);
    *self = (struct batch_rows){view, xcalloc(view->tasks.count + 1, sizeof *self->rows),
                                xcalloc(view->tasks.count + 1, sizeof *self->is_dealt)};
    return self;
}

void batch_rows_free(struct batch_rows **variable)
{
    struct batch_rows *self = STEAL(*variable);
    if (!self)
        return;
    for (size_t i = 0; i < self->view->tasks.count; i++)
        strvec_free(&self->rows[i]);
    free(self->rows);
    free(self->is_dealt);
    free(self);
}

/* The member of the batch that a row belongs to. An id that looks like a number may have been
 * printed as one. */
static uint32_t owner_of(struct json_span row, const struct map *members)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    struct json_span id =
        json_span_kind(row) == JSON_OBJECT ? json_span_get(row, "id") : (struct json_span){0};
    if (!id.start)
        return MAP_MISSING;
    if (json_span_kind(id) == JSON_STRING)
        json_span_add_string(&text, id);
    else
        strbuf_add(&text, id.start, json_span_length(id));
    return map_get(members, strbuf_text(&text));
}

void batch_rows_deal(struct batch_rows *self, size_t task, struct result *result,
                     struct strvec *others)
{
    const struct tasklist *tasks = &self->view->tasks;
    struct batch batch = attempt_batch(view_task(self->view, task).last);
    AUTO(map_free) struct map members = {0};
    for (size_t i = 0; i < batch.count; i++) {
        const struct task *member = tasklist_find(tasks, batch.items[i].id);
        if (!member)
            continue;
        map_add(&members, member->id, (uint32_t)(member - tasks->items));
        self->is_dealt[member - tasks->items] = true;
    }
    for (struct json_span row; result_next(result, &row);) {
        uint32_t owner = owner_of(row, &members);
        strvec_take(owner == MAP_MISSING ? others : &self->rows[owner],
                    str_ndup(row.start, json_span_length(row)));
    }
}

bool batch_rows_has(const struct batch_rows *self, size_t task)
{
    return self->is_dealt[task];
}

struct strvec batch_rows_take(struct batch_rows *self, size_t task)
{
    struct strvec rows = self->rows[task];
    self->rows[task] = (struct strvec){0};
    return rows;
}
