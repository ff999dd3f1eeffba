#include "cli/on_end.h"

#include <unistd.h>

#include "os/subprocess.h"

enum { LIMIT_S = 3600 };

void on_end_run(const char *command, const char *campaign, const char *summary, int status)
{
    AUTO(strvec_free) struct strvec env = {0};
    for (char **entry = environ; *entry; entry++)
        if (!str_starts(*entry, "SNUG_EXIT=") && !str_starts(*entry, "SNUG_CAMPAIGN="))
            strvec_push(&env, *entry);
    strvec_take(&env, str_printf("SNUG_EXIT=%d", status));
    strvec_take(&env, str_printf("SNUG_CAMPAIGN=%s", campaign));
    struct subprocess process = {.argv = (char *[]){"/bin/sh", "-c", (char *)command, NULL},
                                 .env = env.items,
                                 .input = summary,
                                 .limit_s = LIMIT_S,
                                 .merge_streams = true};
    AUTO(process_result_free) struct process_result result = {0};
    bool succeeded = subprocess_run(&process, &result, NULL);
    fwrite(strbuf_text(&result.out), 1, result.out.length, stderr);
    if (result.status > 0)
        fprintf(stderr, "warning: --on-end failed, with exit status %d\n", result.status);
    else if (!succeeded)
        fprintf(stderr, "warning: --on-end %s\n",
                result.timed_out ? "was stopped after an hour" : "was killed, or could not start");
}
