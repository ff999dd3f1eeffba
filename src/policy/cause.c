#include "policy/cause.h"

#include <ctype.h>
#include <xxhash.h>

#include "base/str.h"

static bool is_break(char c)
{
    return isspace((unsigned char)c) || (c && strchr("'\"`()[]{}<>,;:=", c));
}

/* A word that differs from task to task: a number, address, path, or part of the task's id. */
static bool varies(const char *word, size_t length, const char *id)
{
    for (size_t i = 0; i < length; i++)
        if (isdigit((unsigned char)word[i]) || word[i] == '/')
            return true;
    if (!id)
        return false;
    const char *base = strrchr(id, '/');
    base = base ? base + 1 : id;
    size_t stem = strcspn(base, ".");
    return stem && length >= stem && memcmp(word, base, stem) == 0 &&
           (length == stem || word[stem] == '.');
}

uint64_t cause_key(enum status status, const char *detail, const char *id)
{
    uint64_t key = status;
    size_t id_length = id ? strlen(id) : 0;
    for (const char *at = detail ? detail : ""; *at;) {
        size_t length = 0;
        while (at[length] && !is_break(at[length]))
            length++;
        if (length && id_length > length && strncmp(at, id, id_length) == 0)
            length = id_length;
        else if (length && !varies(at, length, id))
            key = XXH64(at, length, key);
        at += MAX(length, 1);
    }
    return key ? key : 1;
}
