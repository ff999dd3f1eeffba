/* columns: judges a record by comparing each of its cells with the column beneath it.
 * `first` is the position, among the preview's rows, of the first row beneath the record. */
#pragma once

#include "input/preview.h"

/* How many of its cells are text, above a column of numbers, dates, files or bases. */
size_t columns_headed(const struct record *record, const struct preview *preview, size_t first);
/* The cell that shows the record to be a row like the others, or NULL if it can be their header. */
const char *columns_find_data(const struct record *record, const struct preview *preview,
                              size_t first);
