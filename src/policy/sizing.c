/* One attempt's sizing: its worksheet's request and values, and why it is infeasible if it is. */
#include "policy/feasibility.h"

bool sizer_evaluate(const struct sizer *sizer, const struct sizer_query *query,
                    struct sizing *sizing, struct error *err)
{
    struct worksheet *sheet = worksheet_fill(sizer, query, sizing, err);
    if (!sheet)
        return false;
    sizing->reason = feasibility_reason(sizer, sheet, sizing);
    worksheet_list_values(sheet);
    return true;
}
