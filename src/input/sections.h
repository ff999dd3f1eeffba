/* sections: the samples in a sheet that has [Sections], as Illumina's sequencers and arrays do. */
#pragma once

#include "base/csv.h"

/* Narrows a reader that has read nothing to the section of samples: [Data], or [BCLConvert_Data]
 * in version 2. Text with no sections is left whole. Fails if no one section is that of samples. */
bool sections_select(struct csv *csv, struct error *err);
