#include "reference.h"
#include "settings/site_file.h"

static void add_cell(struct strbuf *out, const char *text, bool code)
{
    strbuf_puts(out, code && *text ? "| `" : "| ");
    reference_add_escaped(out, text, code ? "|" : "|*<$~", "\\");
    strbuf_puts(out, code && *text ? "` " : " ");
}

static void add_option(struct strbuf *out, const struct option_row *option)
{
    AUTO(str_free) char *label = help_option_label(option);
    AUTO(str_free) char *names = syntax_names(option->commands);
    AUTO(str_free)
    char *help = str_printf("%s%s", option->help,
                            option->kind->shape >= SHAPE_LIST && option_is_flag_of(option, ~0U)
                                ? "; may be repeated"
                                : "");
    add_cell(out, option_is_flag_of(option, ~0U) ? label : "", true);
    add_cell(out, option_find(option->key) == option ? option->key : "", true);
    add_cell(out, help, false);
    add_cell(out, names, false);
    strbuf_puts(out, "|\n");
}

void markdown_add_options(struct strbuf *out)
{
    strbuf_puts(out, "<!-- `make docs` writes this page from src/settings/option_table.c. -->\n"
                     "# Options\n\n"
                     "Options may stand anywhere before `--`, as `--mem 4G`, `--mem=4G` or `-j4`. "
                     "`--quiet=false` turns off\nwhat a file turned on. The keys are those of "
                     "[snug.yaml](campaigns.md).\n");
    const struct option_group *group = NULL;
    for (struct option_walk w = {0}; option_next(&w);) {
        if (w.group != group)
            strbuf_printf(out,
                          "\n## %s\n\n| flag | key | meaning | commands |\n|---|---|---|---|\n",
                          (group = w.group)->title);
        add_option(out, w.row);
    }
    strbuf_puts(out,
                "\n## A tier of the site file\n\n| key | meaning | required |\n|---|---|---|\n");
    for (const struct tier_key *key = tier_keys; key->key; key++) {
        add_cell(out, key->key, true);
        add_cell(out, key->help, false);
        add_cell(out, key->required ? "yes" : "", false);
        strbuf_puts(out, "|\n");
    }
}
