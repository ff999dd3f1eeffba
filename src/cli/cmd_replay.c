#include <math.h>

#include "base/map.h"
#include "base/show.h"
#include "cli/subcommand.h"
#include "input/sheet_load.h"
#include "learn/backtest.h"
#include "model/task.h"
#include "os/file.h"

#define DEFAULT_CAP_BYTES (256 * GIB)

enum trace_column { GROUP, INPUT_BYTES, PEAK_BYTES, SECONDS, REQUESTED_BYTES, COLUMN_COUNT };
static const char *const column_names[] = {"group", "input_bytes", "peak_bytes", "seconds",
                                           "requested_bytes"};

struct trace_group {
    char *name;
    struct past_outcome *tasks;
    size_t *rows; /* of each task, in the file */
    size_t count;
};

struct trace {
    struct trace_group *groups;
    size_t count, row_count;
    struct map index;
    double largest_peak_bytes;
};

static void trace_free(struct trace *trace)
{
    for (size_t i = 0; i < trace->count; i++) {
        free(trace->groups[i].name);
        free(trace->groups[i].tasks);
        free(trace->groups[i].rows);
    }
    free(trace->groups);
    map_free(&trace->index);
}

static bool find_columns(const struct strvec *names, int *positions, struct error *err)
{
    for (int c = 0; c < COLUMN_COUNT; c++) {
        positions[c] = task_find_column(names, column_names[c]);
        if (positions[c] >= 0)
            continue;
        error_hint(err,
                   "a trace's first line is group,input_bytes,peak_bytes,seconds,requested_bytes");
        return error_set(err, "there is no column '%s'", column_names[c]);
    }
    return true;
}

static bool read_number(const struct sheet_row *row, const int *positions, enum trace_column which,
                        double *value, struct error *err)
{
    const char *text = sheet_cell(row, (size_t)positions[which]);
    char *end = NULL;
    *value = strtod(text, &end);
    bool may_be_zero = which == INPUT_BYTES || which == SECONDS;
    if (*text && !*end && *value < 1e18 && (may_be_zero ? *value >= 0 : *value >= 1))
        return true;
    return error_set(err, "line %u: %s is '%s', and must be a number %s", row->line,
                     column_names[which], text, may_be_zero ? "from 0" : "from 1");
}

static bool add_row(struct trace *trace, const struct sheet_row *row, const int *positions,
                    struct error *err)
{
    double values[COLUMN_COUNT] = {0};
    for (int c = INPUT_BYTES; c < COLUMN_COUNT; c++)
        if (!read_number(row, positions, c, &values[c], err))
            return false;
    const char *name = sheet_cell(row, (size_t)positions[GROUP]);
    uint32_t at = map_get(&trace->index, name);
    if (at == MAP_MISSING) {
        at = (uint32_t)trace->count;
        ARRAY_PUSH(trace->groups, trace->count)->name = str_dup(name);
        map_add(&trace->index, trace->groups[at].name, at);
    }
    struct trace_group *group = &trace->groups[at];
    size_t count = group->count;
    *ARRAY_PUSH(group->rows, count) = trace->row_count++;
    *ARRAY_PUSH(group->tasks, group->count) =
        (struct past_outcome){values[INPUT_BYTES] + 1, values[PEAK_BYTES],
                              fmax(values[SECONDS], 0.001), values[REQUESTED_BYTES]};
    trace->largest_peak_bytes = fmax(trace->largest_peak_bytes, values[PEAK_BYTES]);
    return true;
}

static bool read_trace(const char *path, struct trace *trace, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!file_read(path, &text, GIB, err))
        return false;
    AUTO(sheet_free) struct sheet sheet = {0};
    int positions[COLUMN_COUNT] = {0};
    bool sound = sheet_load(&sheet, &text, path, &(struct layout_options){0}, err) &&
                 (sheet.count || error_set(err, "the trace has no task")) &&
                 find_columns(&sheet.columns, positions, err);
    for (size_t i = 0; sound && i < sheet.count; i++)
        sound = add_row(trace, &sheet.rows[i], positions, err);
    if (sound)
        return true;
    error_where(err, "%s", path);
    return false;
}

struct replay_output {
    const struct trace_group *group;
    struct strbuf *lines; /* for each row */
};

static void add_attempt(void *context, size_t task, int attempt, double request_bytes)
{
    const struct replay_output *printing = context;
    size_t row = printing->group->rows[task];
    strbuf_printf(&printing->lines[row], "%zu,%d,%.17g\n", row, attempt, request_bytes);
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(trace_free) struct trace trace = {0};
    if (!read_trace(call->operands.items[0], &trace, err))
        return EXIT_REFUSED;
    int64_t cap_bytes =
        call->spec.caps.mem_bytes > 0 ? call->spec.caps.mem_bytes : DEFAULT_CAP_BYTES;
    AUTO(ptr_free) struct strbuf *lines = xcalloc(trace.row_count, sizeof *lines);
    struct replay_output printing = {.lines = lines};
    struct backtest_setup replay = {.tuning = &learn_defaults,
                                    .parallel = (size_t)MAX(call->flags.parallel, 1),
                                    .cap_bytes = fmax((double)cap_bytes, trace.largest_peak_bytes),
                                    .attempted = add_attempt,
                                    .context = &printing};
    struct backtest_totals totals = {0};
    for (size_t i = 0; i < trace.count; i++) {
        printing.group = &trace.groups[i];
        backtest_group(&replay, printing.group->tasks, printing.group->count, &totals);
    }
    puts("row,attempt,request_bytes");
    for (size_t row = 0; row < trace.row_count; row++) {
        fputs(strbuf_text(&lines[row]), stdout);
        strbuf_free(&lines[row]);
    }
    return EXIT_ALL_OK;
}

const struct subcommand command_replay = {
    .name = "replay",
    .rank = 110,
    .summary = "print what --mem auto would have asked for on a recorded trace",
    .usage = "[--parallel P] TRACE.csv",
    .examples = "snug replay trace.csv > attempts.csv\n"
                "snug replay --parallel 32 trace.csv",
    .run = run,
};
