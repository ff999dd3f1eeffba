/* Tables in any format and encoding: every row that is accepted has an id of its own, a cell for
 * each column, and a {row} that is JSON. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "fuzz.h"
#include "input/list.h"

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
    AUTO(fd_close) int fd = memfd_create("table", MFD_CLOEXEC);
    ENSURE(fd >= 0 && fd_write_all(fd, data, size));
    AUTO(spec_free) struct spec spec = {0};
    spec_init(&spec);
    spec.table = str_printf("/proc/self/fd/%d", fd);
    AUTO(tasklist_free) struct tasklist tasks = {0};
    AUTO(error_clear) struct error err = {0};
    if (!list_tasks(&spec, &tasks, &err)) {
        ensure_explained(&err);
        return 0;
    }
    for (size_t i = 0; i < tasks.count; i++)
        check_row(&tasks, &tasks.items[i]);
    return 0;
}
