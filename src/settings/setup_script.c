#include "settings/setup_script.h"

#include <unistd.h>

#include "base/show.h"
#include "base/text.h"
#include "os/file.h"
#include "os/subprocess.h"

#define MAX_TEXT_BYTES (16 * MIB)
enum { TIME_LIMIT_S = 600 };

bool setup_script_read(const char *setup, struct strbuf *text, struct error *err)
{
    if (access(setup, F_OK) != 0 && strpbrk(setup, " \n;=")) {
        strbuf_printf(text, "%s\n", setup);
        return true;
    }
    if (!file_read(setup, text, MAX_TEXT_BYTES, err)) {
        error_where(err, "--setup");
        error_hint(err, "give a shell script, or the commands themselves: --setup 'module load x'");
        return false;
    }
    /* A script that finds its neighbours by its own path cannot be moved. */
    if (strstr(strbuf_text(text), "BASH_SOURCE")) {
        AUTO(str_free) char *path = path_absolute(setup);
        strbuf_resize(text, 0);
        strbuf_puts(text, ". ");
        text_add_quoted(text, path);
        strbuf_putc(text, '\n');
    }
    return true;
}

/* The script is the shell's input, and $1 our PATH, which a login shell resets. A NUL parts the
 * variables from whatever the profile printed. */
static const char program[] = "PATH=$1:$PATH; shift; . <(command -p cat) >&2 || exit\n"
                              "printf '\\0'; command -p env -0";

/* These tell of the shell, and not of what the script set. */
static bool is_shells_own(const char *variable)
{
    return str_starts(variable, "_=") || str_starts(variable, "SHLVL=") ||
           str_starts(variable, "PWD=") || str_starts(variable, "OLDPWD=");
}

bool setup_script_run(const char *setup, struct strvec *environment, struct error *err)
{
    AUTO(strbuf_free) struct strbuf script = {0};
    AUTO(process_result_free) struct process_result result = {0};
    if (!setup_script_read(setup, &script, err))
        return false;
    char *argv[] = {"bash", "-lc", (char *)program, "setup", getenv("PATH") ?: "/usr/bin", NULL};
    struct subprocess shell = {argv, .input = strbuf_text(&script), .limit_s = TIME_LIMIT_S};
    bool ran = subprocess_run(&shell, &result, err);
    const char *at = strbuf_text(&result.out), *end = at + result.out.length;
    at += strlen(at);
    if (!ran || at == end) {
        error_hint(err, "its last command must succeed, and it must not call 'exit'");
        return error_set(err, "--setup fails on this machine%s%s", ran ? "" : ": ",
                         ran ? "" : err->what);
    }
    for (at++; at < end; at += strlen(at) + 1)
        if (!is_shells_own(at))
            strvec_push(environment, at);
    return true;
}
