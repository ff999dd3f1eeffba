#include "policy/own_limit.h"

#include <ctype.h>

static const char JVM_REMEDY[] = "raise it, or remove it so that the heap follows --mem";
static const char REMEDY[] = "raise it, or set it from {mem_mb}";

/* The first row whose message is in the failure's detail applies. */
static const struct own_limit_kind {
    const char *message; /* "": any, but only where the setting is found */
    const char *name, *remedy;
    bool follows_mem;
} kinds[] = {
    {"Java heap space", "-Xmx", JVM_REMEDY, true},
    {"GC overhead limit", "-Xmx", JVM_REMEDY, true},
    {"direct buffer memory", "-XX:MaxDirectMemorySize", REMEDY, true},
    {"OutOfMemoryError: Metaspace", "-XX:MaxMetaspaceSize", REMEDY, false},
    {"JavaScript heap", "--max-old-space-size", REMEDY, false},
    {"Allowed memory size of", "memory_limit", REMEDY, false},
    {"vector memory", "R_MAX_VSIZE", REMEDY, false},
    {"Heap exhausted", "--dynamic-space-size", REMEDY, false},
    {"BAM sorting", "--limitBAMsortRAM", REMEDY, false},
    {"limitBAMsortRAM", "--limitBAMsortRAM", REMEDY, false},
    {"limitGenomeGenerateRAM", "--limitGenomeGenerateRAM", REMEDY, false},
    {"MaxCore", "%maxcore", REMEDY, false},
    {"Out-of-memory error in routine", "%mem", REMEDY, false},
    {"Out of Memory Error: ", "memory_limit", REMEDY, false},
    {"PARI stack", "parisize", REMEDY, false},
    {"", "ulimit -v", "raise or remove it", false},
};

/* The first constant that `text` gives the setting. NULL if it gives none, or also a variable. */
static char *find_constant(const char *text, const char *name)
{
    AUTO(str_free) char *constant = NULL;
    for (const char *at = text; (at = strstr(at, name)); at++) {
        const char *value = at + strlen(name) + strspn(at + strlen(name), " ='\"");
        if (*value == '{' || *value == '$')
            return NULL;
        if (constant || !isdigit((unsigned char)*value))
            continue;
        while (isalnum((unsigned char)*value) || *value == '.')
            value++;
        constant = str_ndup(at, (size_t)(value - at));
    }
    return STEAL(constant);
}

struct own_limit own_limit_find(const char *detail, const char *text)
{
    for (const struct own_limit_kind *kind = kinds; detail && kind < kinds + ARRAY_LEN(kinds);
         kind++) {
        if (!strcasestr(detail, kind->message))
            continue;
        char *setting = text ? find_constant(text, kind->name) : NULL;
        if (setting || *kind->message)
            return (struct own_limit){kind->name, kind->remedy, setting, kind->follows_mem};
    }
    return (struct own_limit){0};
}

void own_limit_free(struct own_limit *limit)
{
    str_set(&limit->setting, NULL);
}
