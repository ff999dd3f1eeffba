#include "learn/features.h"

#include <math.h>

#include "base/json_scan.h"

enum { SAMPLED_ROWS = 8, MAX_FILE_COLUMNS = 16 };

struct file_column {
    size_t index;
    bool has_gaps; /* some cells are empty, as is the mate of a single-end sample */
};

struct features {
    const struct job_def *def;
    struct file_column columns[MAX_FILE_COLUMNS];
    size_t column_count;
    /* The names begin with the sum of the columns, if there are several, then each column. */
    size_t sum_count, own_count;
    struct strvec names;
};

static bool is_file(const char *cell)
{
    struct stat st;
    return !json_is_number(cell, strlen(cell)) && stat(cell, &st) == 0 && S_ISREG(st.st_mode);
}

/* Most of the sampled cells must be files, or else the last: early rows' files may be archived,
 * while a column of results has none yet for the rows that are still to run. A file that all rows
 * share tells nothing. */
static bool holds_files(const struct tasklist *tasks, size_t column)
{
    size_t rows = MIN(tasks->count, SAMPLED_ROWS), filled = 0, files = 0;
    const char *previous = NULL;
    bool varies = false, last_is_file = false;
    for (size_t i = 1; i <= rows; i++) {
        size_t row = i * tasks->count / rows - 1, first = (i - 1) * tasks->count / rows;
        while (row > first && !*tasks->items[row].cells[column])
            row--;
        const char *cell = tasks->items[row].cells[column];
        if (!*cell)
            continue;
        last_is_file = is_file(cell);
        files += last_is_file;
        filled++;
        varies |= previous && !str_equal(previous, cell);
        previous = cell;
    }
    return files && (varies || filled == 1) && (last_is_file || 4 * files >= 3 * filled);
}

static bool has_gaps(const struct tasklist *tasks, size_t column)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (!*tasks->items[i].cells[column])
            return true;
    return false;
}

static void name_files(struct features *self)
{
    /* The sizer's last features are the columns, as a formula spells them. */
    const struct strvec *theirs = sizer_feature_names(self->def->sizer);
    char *const *spelled = theirs->items + theirs->count - self->def->tasks.columns.count;
    struct strbuf sum = {0};
    for (size_t i = 0; i < self->column_count && self->sum_count; i++)
        strbuf_printf(
            &sum, self->columns[i].has_gaps ? "%sdefault(disk_size(%s), 0B)" : "%sdisk_size(%s)",
            i ? " + " : "", spelled[self->columns[i].index]);
    if (self->sum_count)
        strvec_take(&self->names, strbuf_take(&sum));
    for (size_t i = 0; i < self->column_count; i++)
        strvec_take(&self->names, str_printf("disk_size(%s)", spelled[self->columns[i].index]));
}

struct features *features_new(const struct job_def *def)
{
    const struct tasklist *tasks = &def->tasks;
    struct features *self = xcalloc(1, sizeof *self);
    self->def = def;
    for (size_t c = 0; c < tasks->columns.count && self->column_count < MAX_FILE_COLUMNS; c++)
        if (holds_files(tasks, c))
            self->columns[self->column_count++] = (struct file_column){c, has_gaps(tasks, c)};
    self->sum_count = self->column_count > 1;
    if (self->column_count)
        name_files(self);
    self->own_count = self->names.count;
    strvec_extend(&self->names, sizer_feature_names(def->sizer));
    return self;
}

void features_free(struct features **variable)
{
    struct features *self = STEAL(*variable);
    if (self)
        strvec_free(&self->names);
    free(self);
}

const struct strvec *features_names(const struct features *self)
{
    return &self->names;
}

static double size_of(const char *path, const struct facts *facts)
{
    AUTO(error_clear) struct error ignored = {0};
    double bytes;
    return *path && facts->measure(facts->context, path,
                                   (struct measure){.kind = MEASURE_DISK_SIZE}, &bytes, &ignored)
               ? bytes
               : NAN;
}

/* Fills the first `own_count` values. */
static void read_files(const struct features *self, const struct task *task,
                       const struct facts *facts, double *values)
{
    double sum = 0;
    for (size_t i = 0; i < self->column_count; i++) {
        double bytes = size_of(task->cells[self->columns[i].index], facts);
        values[self->sum_count + i] = bytes;
        sum += isnan(bytes) && self->columns[i].has_gaps ? 0 : bytes;
    }
    if (self->sum_count)
        values[0] = sum;
}

void features_read(const struct features *self, const struct task *task, const struct facts *facts,
                   double *values)
{
    read_files(self, task, facts, values);
    sizer_features(self->def->sizer, task, facts, values + self->own_count);
}

double features_read_one(const struct features *self, size_t feature, const struct task *task,
                         const struct facts *facts)
{
    AUTO(ptr_free) double *values = xcalloc(self->names.count, sizeof *values);
    if (feature < self->own_count)
        read_files(self, task, facts, values);
    else
        sizer_features(self->def->sizer, task, facts, values + self->own_count);
    return values[feature];
}

char *features_as_number(const struct features *self, size_t feature, const struct task *task,
                         const struct facts *facts)
{
    if (feature >= self->own_count)
        return sizer_feature_as_number(self->def->sizer, feature - self->own_count, task, facts);
    return str_printf(feature < self->sum_count ? "(%s)/1B" : "%s/1B", self->names.items[feature]);
}
