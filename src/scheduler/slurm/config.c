/* Reads the output of `scontrol show config`. */
#include "scheduler/slurm/slurm.h"

char *slurm_read_setting(const char *config, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = config; (at = strstr(at, key)); at++) {
        const char *value = at + length + strspn(at + length, " ");
        if ((at == config || at[-1] == '\n') && str_starts(value, "= "))
            return str_ndup(value + 2, strcspn(value + 2, "\n"));
    }
    return NULL;
}
