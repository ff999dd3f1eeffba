#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/help.h"
#include "os/own_program.h"
#include "os/signals.h"
#include "scheduler/registry.h"
#include "version.h"

/* Opens /dev/null on any of descriptors 0 to 2 that is closed, or a journal could become descriptor
 * 1 and get a task's output. They are opened the wrong way round, so that using one still fails. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd)
            exit(EXIT_REFUSED);
}

/* What people who come from other tools try. */
static const struct {
    const char *typed, *hint;
} guesses[] = {
    {"continue", "did you mean 'snug resume'?"},
    {"retry", "did you mean 'snug resume --retry-failed'?"},
    {"rerun", "did you mean 'snug resume --rerun'?"},
    {"submit", "add " SCHEDULER_FLAGS " to 'snug run'"},
    {"tail", "did you mean 'snug logs -f'?"},
    {"stop", "did you mean 'snug cancel'?"},
    {"kill", "did you mean 'snug cancel'?"},
    {"ls", "did you mean 'snug status'?"},
    {"list", "did you mean 'snug status'?"},
    {"rm", "did you mean 'snug clean'?"},
};

static const char *hint_for_guess(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(guesses); i++)
        if (str_equal(guesses[i].typed, name))
            return guesses[i].hint;
    return NULL;
}

static const struct subcommand *find_command(const char *name, struct error *err)
{
    struct nearest near = {.typed = name};
    for (size_t i = 0; commands[i]; i++) {
        if (str_equal(commands[i]->name, name))
            return commands[i];
        if (*commands[i]->name != '_')
            nearest_offer(&near, commands[i]->name);
    }
    if (hint_for_guess(name))
        error_hint(err, "%s", hint_for_guess(name));
    else if (near.best)
        error_hint(err, "did you mean 'snug %s'?", near.best);
    else if (*name == '-')
        error_hint(err, "options follow the command, as in: snug run %s ...", name);
    else
        error_hint(err, "'snug run INPUT... -- COMMAND' runs a program; 'snug --help' says more");
    error_write_what(err, "unknown command '%s'", name);
    return NULL;
}

/* For one command, or for all if it is NULL. */
static int print_help(const struct subcommand *command, FILE *stream)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (command && *command->name != '_')
        help_add_command(&text, command);
    else
        help_add_overview(&text);
    fputs(strbuf_text(&text), stream);
    return stream == stdout ? EXIT_ALL_OK : EXIT_REFUSED;
}

static bool asks_for_help(const char *word)
{
    return str_equal(word, "help") || str_equal(word, "--help") || str_equal(word, "-h");
}

static int dispatch(int argc, char **argv, struct error *err)
{
    if (argc < 2)
        return print_help(NULL, stderr);
    if (str_equal(argv[1], "--version") || str_equal(argv[1], "-V") ||
        str_equal(argv[1], "version")) {
        puts("snug " SNUG_VERSION);
        return EXIT_ALL_OK;
    }
    bool help = asks_for_help(argv[1]);
    if (help && (argc == 2 || asks_for_help(argv[2])))
        return print_help(NULL, stdout);
    const struct subcommand *command = find_command(argv[help ? 2 : 1], err);
    AUTO(invocation_free) struct invocation call = {0};
    if (!command || (!help && !args_parse(argc, argv, &call, err)))
        return EXIT_REFUSED;
    return help || call.help ? print_help(command, stdout) : command->run(&call, err);
}

/* Flushes standard output and reports a failure, except that of a reader that went away, such as
 * head. */
static int flush_output(int status, struct error *err)
{
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (!err->what && errno != EPIPE)
        error_write_what(err, "cannot write to standard output%s%s", errno ? ": " : "",
                         errno ? strerror(errno) : "");
    return status <= EXIT_SOME_FAILED ? EXIT_CANNOT_GO_ON : status;
}

int main(int argc, char **argv)
{
    AUTO(error_clear) struct error err = {0};
    hold_standard_descriptors();
    own_program_find_converters();
    int status = flush_output(dispatch(argc, argv, &err), &err);
    if (err.what)
        error_print(&err, stderr);
    if (status == EXIT_SIGNAL_BASE + SIGINT)
        signals_pass_on_ctrl_c();
    return status;
}
