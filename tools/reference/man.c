#include <ctype.h>

#include "reference.h"
#include "settings/site_file.h"
#include "version.h"

/* Written so that what is copied from the page works in a shell. */
static void add_roff(struct strbuf *out, const char *text)
{
    static const char special[] = "\\-'^~`";
    static const char *const spelled[] = {"\\e", "\\-", "\\(aq", "\\(ha", "\\(ti", "\\(ga"};
    for (const char *c = text; *c; c++) {
        const char *found = strchr(special, *c);
        if (*c == '.' && (c == text || c[-1] == '\n'))
            strbuf_puts(out, "\\&");
        if (found)
            strbuf_puts(out, spelled[found - special]);
        else
            strbuf_putc(out, *c);
    }
}

static void add_line(struct strbuf *out, const char *before, const char *text, const char *after)
{
    strbuf_puts(out, before);
    add_roff(out, text);
    strbuf_puts(out, after);
}

static void add_item(struct strbuf *out, const char *label, const char *text)
{
    add_line(out, ".TP\n\\fB", label, "\\fR\n");
    add_line(out, "", text, "\n");
}

static void add_title(struct strbuf *out, const char *name, int section, const char *summary)
{
    strbuf_puts(out, ".TH ");
    for (const char *c = name; *c; c++)
        strbuf_putc(out, (char)toupper((unsigned char)*c));
    strbuf_printf(out, " %d \"\" \"snug " SNUG_VERSION "\" \"snug manual\"\n.nh\n.ad l\n", section);
    add_line(out, ".SH NAME\n", name, " \\- ");
    add_line(out, "", summary, "\n");
}

static void add_verbatim(struct strbuf *out, const char *heading, const char *text)
{
    strbuf_printf(out, ".SH %s\n", heading);
    add_line(out, ".nf\n", text, "\n.fi\n");
}

static void add_see_also(struct strbuf *out, const char *pages)
{
    strbuf_printf(out, ".SH SEE ALSO\n%s\n.PP\n", pages);
    strbuf_puts(out, "The whole manual is in share/doc/snug, where snug is installed.\n");
}

void man_add_overview(struct strbuf *out)
{
    add_title(out, "snug", 1, SNUG_SUMMARY);
    add_verbatim(out, "SYNOPSIS", "snug COMMAND [OPTIONS]\nsnug help [COMMAND]\nsnug --version");
    strbuf_puts(out, ".SH DESCRIPTION\n"
                     "snug runs a command once for each file, word or row of a table, on this "
                     "machine or through Slurm or PBS.\nEach task has its own limits on memory and "
                     "time.\nWhen one fails, snug says why, and retries it with more of what it "
                     "ran out of, up to a cap that you give.\nThe same command line resumes.\n");
    add_verbatim(out, "EXAMPLES", help_examples);
    strbuf_puts(out, ".SH COMMANDS\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));) {
        add_line(out, ".TP\n.BR snug\\-", c->name, " (1)\n");
        add_line(out, "", c->summary, "\n");
    }
    add_verbatim(out, "EXIT STATUS", help_exit_statuses);
    strbuf_puts(out, ".SH ENVIRONMENT\n");
    add_item(out, "SNUG_SITE", "the site file, unless --site is given");
    add_item(out, "NO_COLOR", "turns colour off");
    strbuf_puts(out, ".SH FILES\n");
    add_item(out, "snug.yaml", "campaigns to run when no command is given");
    add_item(out, "snug-run/", "the default run directory: journals, logs and results");
    add_item(out, "~/.config/snug/site.yaml", "the default site file; $XDG_CONFIG_HOME moves it");
    add_see_also(out, ".BR snug\\-run (1),\n.BR snug.yaml (5)");
}

void man_add_command(struct strbuf *out, const struct subcommand *command)
{
    unsigned bit = syntax_find(command->name)->bit;
    AUTO(str_free) char *name = str_printf("snug-%s", command->name);
    AUTO(str_free) char *usage = help_usage(command);
    add_title(out, name, 1, command->summary);
    add_verbatim(out, "SYNOPSIS", usage);
    if (command->examples)
        add_verbatim(out, "EXAMPLES", command->examples);
    strbuf_puts(out, ".SH OPTIONS\n");
    const struct option_group *group = NULL;
    for (struct option_walk w = {0}; option_next(&w);) {
        if (!option_is_flag_of(w.row, bit))
            continue;
        if ((bit & FOR_TASK) && w.group != group)
            strbuf_printf(out, ".SS %s\n", (group = w.group)->title);
        AUTO(str_free) char *label = help_option_label(w.row);
        add_item(out, label, w.row->help);
    }
    if (bit & FOR_TASK) {
        add_verbatim(out, "PLACEHOLDERS", help_placeholders);
        add_verbatim(out, "FORMULAS", help_formulas);
    }
    if (bit == FOR_RUN)
        add_verbatim(out, "EXIT STATUS", help_exit_statuses);
    add_see_also(out, ".BR snug (1)");
}

void man_add_files(struct strbuf *out)
{
    add_title(out, "snug.yaml", 5, "snug's campaign file and site file");
    add_verbatim(out, "EXAMPLE",
                 "defaults: {attempts: 3}\n"
                 "campaigns:\n"
                 "  embed:\n"
                 "    inputs: [batches/]\n"
                 "    command: embed {} -o {out}\n"
                 "    on_gpu: {cpus: 2, mem: 8G, gpus: 1, vram: 3G}\n"
                 "    on_cpu: {cpus: 8, mem: 16G}");
    add_line(out, ".SH CAMPAIGN KEYS\n",
             YAML_PRECEDENCE "\nPaths are relative to the working directory.", "\n");
    for (struct option_walk w = {0}; option_next_key(&w);) {
        AUTO(str_free)
        char *label = str_printf("%s: %s", w.row->key, w.row->value ? w.row->value : "true");
        add_item(out, label, w.row->help);
    }
    add_item(out, "on_gpu, on_cpu",
             "the request, let, probe and env, where the site has a GPU and where it has none");
    strbuf_puts(out, ".SH SITE FILE\nIt has one key, tiers, a list of mappings with these keys.\n");
    for (const struct tier_key *key = tier_keys; key->key; key++) {
        AUTO(str_free)
        char *label = str_printf("%s%s", key->key, key->required ? " (required)" : "");
        add_item(out, label, key->help);
    }
    add_see_also(out, ".BR snug (1),\n.BR snug\\-run (1),\n.BR snug\\-site (1)");
}
