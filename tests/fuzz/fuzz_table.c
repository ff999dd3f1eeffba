/* Tables in any format and encoding: every row that is accepted has an id of its own, a cell for
 * each column, and a {row} that is JSON. */
#include "base/json.h"
#include "fuzz.h"
#include "input/table.h"

static void check_row(const struct tasklist *tasks, const struct task *task)
{
    ENSURE(tasklist_find(tasks, task->id) == task);
    for (size_t i = 0; i < tasks->columns.count; i++)
        ENSURE(task->cells[i]);
    AUTO(strbuf_free) struct strbuf row = {0};
    AUTO(json_free) struct json *parsed = NULL;
    AUTO(error_clear) struct error err = {0};
    task_add_row(&row, task, &tasks->columns);
    ENSURE(json_parse(row.data, row.length, &parsed, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"t.csv", "t.tsv", "t.json", "t.jsonl", "t"};
    AUTO(strbuf_free) struct strbuf text = {0};
    strbuf_add(&text, size ? (const char *)data : "", size);
    AUTO(tasklist_free) struct tasklist tasks = {0};
    AUTO(error_clear) struct error err = {0};
    if (!table_read(&text, names[size % ARRAY_LEN(names)], size % 7 ? NULL : "a,b", NULL, &tasks,
                    &err)) {
        ensure_explained(&err);
        return 0;
    }
    for (size_t i = 0; i < tasks.count; i++)
        check_row(&tasks, &tasks.items[i]);
    return 0;
}
