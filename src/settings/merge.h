/* merge: layers into the spec of one campaign. */
#pragma once

#include "settings/layer.h"

/* Applies the layers, lowest first (a NULL one says nothing), then fills in what they imply, such
 * as the name and an array job's shard, and refuses settings that make no sense together.
 * Fills a zeroed spec, which the caller frees in either case. */
bool merge_layers(const struct layer *const *layers, size_t count, struct spec *spec,
                  struct error *err);
