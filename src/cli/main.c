#include "cli/command.h"

int main(int argc, char **argv)
{
    AUTO(error_clear) struct error err = {0};
    for (size_t i = 0; argc > 1 && commands[i]; i++) {
        if (!str_equal(commands[i]->name, argv[1]))
            continue;
        AUTO(spec_free) struct spec spec = {0};
        spec_init(&spec);
        struct invocation call = {.argc = argc, .argv = argv, .spec = spec};
        call.operands = (struct strvec){argv + 2, (size_t)argc - 2};
        int status = commands[i]->run(&call, &err);
        if (err.what)
            error_print(&err, stderr);
        return status;
    }
    fputs("usage: snug COMMAND [OPTIONS]\n", stderr);
    return EXIT_REFUSED;
}
