#include "store/detach_files.h"

#include "os/atomic_file.h"
#include "os/safe_path.h"
#include "store/private_files.h"
#include "store/tasks.h"

/* Opening the folder makes an NFS client drop what it has cached of it. */
static int open_folder(const struct rundir *rundir, uint32_t first_run, bool create)
{
    AUTO(str_free) char *name = str_printf("%u.0", first_run);
    AUTO(str_free) char *path = private_file_place(rundir, name);
    return safe_dir(rundir_fd(rundir), path, create);
}

bool detach_files_begin(const struct rundir *rundir, uint32_t first_run, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.0/0.offer", first_run);
    return private_file_write(rundir, name, "", 0, false, err);
}

bool detach_files_write_tasks(const struct rundir *rundir, uint32_t first_run,
                              const struct tasklist *tasks, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *name = str_printf("%u.tasks", first_run);
    for (size_t i = 0; i < tasks->count; i++)
        tasks_add_line(&text, tasks, &tasks->items[i]);
    return private_file_write(rundir, name, text.data, text.length, false, err);
}

bool detach_files_read_tasks(const struct rundir *rundir, uint32_t first_run,
                             struct tasklist *tasks, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.tasks", first_run);
    AUTO(fd_close) int fd = private_file_open(rundir, name, err);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    for (struct line line; fd >= 0 && lines_next(&lines, &line);)
        if (!tasks_read_line(&line, tasks))
            return private_file_damaged(rundir, name, err);
    return fd >= 0;
}

bool detach_files_write_orders(const struct rundir *rundir, uint32_t run_number,
                               const uint8_t *orders, size_t count, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.orders", run_number);
    return private_file_write(rundir, name, orders, count, false, err);
}

uint8_t *detach_files_read_orders(const struct rundir *rundir, uint32_t run_number, size_t count,
                                  struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.orders", run_number);
    AUTO(strbuf_free) struct strbuf bytes = {0};
    bool whole = private_file_read(rundir, name, &bytes, err) &&
                 (bytes.length == count || private_file_damaged(rundir, name, err));
    return whole ? (uint8_t *)strbuf_take(&bytes) : NULL;
}

/* How many offers there are, given that there are at least `known`. */
static uint32_t count_offers(int folder, uint32_t known)
{
    for (;; known++) {
        AUTO(str_free) char *name = str_printf("%u.offer", known + 1);
        if (folder < 0 || !safe_has(folder, name))
            return known;
    }
}

bool detach_files_offer(const struct rundir *rundir, uint32_t first_run, uint32_t orders_run,
                        struct error *err)
{
    AUTO(fd_close) int folder = open_folder(rundir, first_run, false);
    AUTO(str_free) char *name = str_printf("%u.0/%u.offer", first_run, count_offers(folder, 0) + 1);
    AUTO(str_free) char *text = str_printf("%u", orders_run);
    return private_file_write(rundir, name, text, strlen(text), false, err);
}

bool detach_files_take(const struct rundir *rundir, uint32_t first_run, uint32_t *seen,
                       uint32_t *orders_run)
{
    AUTO(fd_close) int folder = open_folder(rundir, first_run, false);
    uint32_t newest = count_offers(folder, *seen);
    *orders_run = 0;
    if (newest == *seen)
        return false;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *offer = str_printf("%u.0/%u.offer", first_run, newest);
    AUTO(str_free) char *taken = str_printf("%u.taken", newest);
    int64_t number;
    if (!private_file_read(rundir, offer, &text, &ignored) ||
        !str_to_int(strbuf_text(&text), &number))
        return false;
    *seen = newest;
    *orders_run = (uint32_t)number;
    return !safe_has(folder, taken) && atomic_file_claim(folder, taken, &text, 0644);
}

const struct writer *detach_files_final_run(const struct ledger *ledger, uint32_t run_number)
{
    const struct header *header = ledger_header(ledger, run_number);
    for (size_t i = header ? ledger_run_count(ledger) : 0; i-- > 0;) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (run->header && run->header->continues == (header->continues ?: run_number))
            return run->stopped && stop_ends_campaign(run->stop) ? run : NULL;
    }
    return NULL;
}
