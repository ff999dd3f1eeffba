/* What every fuzz target includes. */
#pragma once

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define ENSURE(condition) ((condition) ? (void)0 : abort())

/* A refusal must say why, and be printable. */
static inline void ensure_explained(const struct error *err)
{
    ENSURE(err->what && *err->what);
    AUTO(str_free) char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    error_print(err, stream);
    fclose(stream);
    ENSURE(!strchr(text, '\033'));
}
