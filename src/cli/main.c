#include "cli/command.h"

int main(int argc, char **argv)
{
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; argc > 1 && commands[i]; i++) {
        if (!str_equal(commands[i]->name, argv[1]))
            continue;
        int status = commands[i]->run(argc - 1, argv + 1, &err);
        if (err.what)
            error_print(&err, stderr);
        return status;
    }
    fputs("usage: snug COMMAND [OPTIONS]\n", stderr);
    return EXIT_REFUSED;
}
