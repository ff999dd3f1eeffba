#include "model/piece.h"

#include <inttypes.h>

#include "model/facts.h"

enum { MAX_STEM_BYTES = 200, MAX_SUFFIX_BYTES = 32 }; /* a name has at most 255 */

bool piece_equal(const struct piece *a, const struct piece *b)
{
    if (!a || !b)
        return a == b;
    return a->hash == b->hash && a->number == b->number && a->offset == b->offset &&
           a->header_bytes == b->header_bytes && a->is_packed == b->is_packed &&
           a->cut_by.records == b->cut_by.records && a->cut_by.bytes == b->cut_by.bytes;
}

const struct piece *piece_copy(const struct piece *piece, struct arena *arena)
{
    return piece ? memcpy(arena_alloc(arena, sizeof *piece), piece, sizeof *piece) : NULL;
}

char *piece_unpacked_name(const char *input)
{
    const char *slash = strrchr(input, '/');
    char *name = str_dup(slash ? slash + 1 : input);
    if (measure_unpacks(name))
        *strrchr(name, '.') = '\0';
    return name;
}

char *piece_file_name(const char *input, const struct piece *piece)
{
    AUTO(str_free) char *name = piece_unpacked_name(input);
    const char *suffix = strrchr(name + strspn(name, "."), '.');
    if (!suffix || strlen(suffix) > MAX_SUFFIX_BYTES)
        suffix = name + strlen(name);
    return str_printf("%.*s.%06u%s", (int)MIN(suffix - name, MAX_STEM_BYTES), name, piece->number,
                      suffix);
}

char *piece_path_in_spool(const char *dir, uint64_t hash)
{
    return str_printf("%s/%016" PRIx64 ".zst", dir, hash);
}
