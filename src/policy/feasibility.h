/* feasibility: says why tasks cannot run. sizer_refuse, of policy/size.h, is here too. */
#pragma once

#include "policy/worksheet.h"

/* One line on why the sheet's task is infeasible, in the sizing's arena; or NULL. */
const char *feasibility_reason(const struct sizer *sizer, const struct worksheet *sheet,
                               struct sizing *sizing);
