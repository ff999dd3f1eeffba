/* One attempt's sizing: its worksheet's request and values, and why it is infeasible if it is. */
#include "policy/size_slots.h"

bool sizer_evaluate(const struct sizer *sizer, const struct sizer_query *query,
                    struct sizing *sizing, struct error *err)
{
    struct worksheet sheet;
    if (!worksheet_fill(&sheet, sizer, query, sizing, err))
        return false;
    sizing->reason = worksheet_reason(&sheet);
    worksheet_list_values(&sheet);
    return true;
}
