/* Any bytes as a failed program's log: the verdict is a failure, explained in one printable line.
 * The first byte is the exit status. */
#include "diagnose/diagnose.h"
#include "fuzz.h"

static bool is_printable(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at < ' ')
            return false;
    return *text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct diagnoser *diagnoser; /* kept, since compiling the rules is slow */
    if (!diagnoser)
        diagnoser = diagnoser_new(NULL, NULL);
    if (!size)
        return 0;
    struct evidence evidence = {
        .exit_code = data[0] ? data[0] : -1, .log = (const char *)data + 1, .log_length = size - 1};
    AUTO(verdict_free) struct verdict verdict = {0};
    diagnose(diagnoser, &evidence, &verdict);
    ENSURE(verdict.status > STATUS_OK && verdict.need_bytes >= 0);
    ENSURE(is_printable(verdict.detail) && is_printable(verdict.evidence));
    free(diagnose_storage_path(&verdict));
    return 0;
}
