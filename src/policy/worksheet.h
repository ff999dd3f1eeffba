/* worksheet: one task's values. It works out each slot at most once, when that is asked for. */
#pragma once

#include "policy/size_slots.h"

struct worksheet;

/* sizer_evaluate, without the reason and the values. The sheet lasts as long as the sizing. NULL on
 * failure. */
struct worksheet *worksheet_fill(const struct sizer *sizer, const struct sizer_query *query,
                                 struct sizing *sizing, struct error *err);
/* Fills in the sizing's values. */
void worksheet_list_values(struct worksheet *sheet);

int worksheet_unmet(
    const struct worksheet *sheet);            /* the slot of a requirement that is false, or 0 */
double worksheet_gap(struct worksheet *sheet); /* by how much that one is missed */
/* NULL unless the slot has been worked out, without a fault. */
const struct value *worksheet_value(const struct worksheet *sheet, int slot);
bool worksheet_was_lowered(const struct worksheet *sheet, enum resource which); /* to its cap */
/* "a = 1, b = 2 GiB", for the formula's own names that have been worked out. */
void worksheet_show_names(const struct worksheet *sheet, const struct formula *formula,
                          struct strbuf *out);
