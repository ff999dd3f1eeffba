/* usage: snug-reference share DIR    writes man pages, completions and schemas beneath DIR
 *        snug-reference options FILE writes the manual's page of options */
#include "os/atomic_file.h"
#include "os/file.h"
#include "reference.h"

static const struct {
    const char *path;
    void (*add)(struct strbuf *out);
} shared_files[] = {
    {"man/man1/snug.1", man_add_overview},
    {"man/man5/snug.yaml.5", man_add_files},
    {"bash-completion/completions/snug", completion_add_bash},
    {"zsh/site-functions/_snug", completion_add_zsh},
    {"fish/vendor_completions.d/snug.fish", completion_add_fish},
    {"snug/snug.schema.json", schema_add_campaigns},
    {"snug/site.schema.json", schema_add_site},
};

/* Empties the buffer into the file. */
static bool save(const char *dir, const char *name, struct strbuf *text, struct error *err)
{
    AUTO(str_free) char *path = path_join(dir, name);
    AUTO(str_free) char *parent = path_dir(path);
    AUTO(str_free) char *whole = strbuf_take(text);
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!file_make_dirs(parent, err) || !atomic_file_open(&output, path, err))
        return false;
    fputs(whole, output.stream);
    return atomic_file_commit(&output, err);
}

static bool save_share(const char *dir, struct error *err)
{
    struct strbuf text = {0};
    for (size_t i = 0; i < ARRAY_LEN(shared_files); i++) {
        shared_files[i].add(&text);
        if (!save(dir, shared_files[i].path, &text, err))
            return false;
    }
    for (const struct subcommand *command = NULL; (command = help_next_command(command));) {
        AUTO(str_free) char *name = str_printf("man/man1/snug-%s.1", command->name);
        man_add_command(&text, command);
        if (!save(dir, name, &text, err))
            return false;
    }
    return true;
}

static bool generate(int argc, char **argv, struct error *err)
{
    if (argc == 3 && str_equal(argv[1], "share"))
        return save_share(argv[2], err);
    if (argc != 3 || !str_equal(argv[1], "options"))
        return error_set(err, "usage: snug-reference share DIR | options FILE");
    struct strbuf text = {0};
    markdown_add_options(&text);
    return save(".", argv[2], &text, err);
}

int main(int argc, char **argv)
{
    AUTO(error_clear) struct error err = {0};
    if (generate(argc, argv, &err))
        return EXIT_SUCCESS;
    error_print(&err, stderr);
    return EXIT_FAILURE;
}
