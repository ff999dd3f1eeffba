#include "model/deps.h"

#include <xxhash.h>

char *dep_path_tag(const char *path)
{
    return str_printf("%08x", (unsigned)XXH32(path, strlen(path), 0));
}
