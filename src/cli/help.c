#include "cli/help.h"

#include "version.h"

enum { WIDTH = 100, HELP_COLUMN = 28 };

const char help_examples[] =
    "snug run logs/ -- wc -l {}\n"
    "snug run cifs/ -j 32 --mem 2G --max-mem 32G --time 30min --collect json -- analyse {}\n"
    "snug run seqs/ --on slurm --mem 'size*3 + 2G' --time 1h -- 'align {} > {out}/aln.fa'\n"
    "snug run --table cells.csv --mem auto --max-mem 32G -- simulate --seed {seed}\n"
    "snug status\n"
    "snug explain cifs/ABAVIJ.cif";

const char help_placeholders[] =
    "{} the input   {.} without its suffix   {/} base name   {//} directory\n"
    "{/.} base name without its suffix   {id}   {attempt}   {row} as JSON\n"
    "{out} a directory that is kept if the task succeeds   {checkpoint}\n"
    "{mem} bytes   {mem_mb}   {mem_gb}   {time} seconds   {cpus}   {ranks}   {nodes}\n"
    "{NAME} a column, or a --vary or --let name";

const char help_formulas[] =
    "Sizes (512M, 4G), times (90s, 30min, 2h), + - * / ^, min, max, clamp, if\n"
    "and more, over the input's size, lines, records or residues, and columns:\n"
    "--mem 'clamp(size*3 + 2G, 4G, 32G)'";

const char help_exit_statuses[] = "0      every task is ok\n"
                                  "1      some task is not\n"
                                  "2      refused, and nothing was started\n"
                                  "3      snug could not go on, and the run can be resumed\n"
                                  "128+N  stopped by signal N";

static int compare_commands(const struct subcommand *a, const struct subcommand *b)
{
    return a->rank != b->rank ? a->rank - b->rank : strcmp(a->name, b->name);
}

const struct subcommand *help_next_command(const struct subcommand *previous)
{
    const struct subcommand *next = NULL;
    for (size_t i = 0; commands[i]; i++)
        if (*commands[i]->name != '_' &&
            (!previous || compare_commands(commands[i], previous) > 0) &&
            (!next || compare_commands(commands[i], next) < 0))
            next = commands[i];
    return next;
}

char *help_option_label(const struct option_row *option)
{
    struct strbuf label = {0};
    if (option->letter)
        strbuf_printf(&label, "-%c, ", option->letter);
    strbuf_puts(&label, option_flag(option->key).text);
    if (option->alias)
        strbuf_printf(&label, ", %s", option_flag(option->alias).text);
    if (option->value)
        strbuf_printf(&label, " %s", option->value);
    return strbuf_take(&label);
}

char *help_usage(const struct subcommand *command)
{
    AUTO(strvec_free) struct strvec forms = {0};
    strvec_split(&forms, command->usage ? command->usage : "", '\n');
    for (size_t i = 0; i < forms.count; i++)
        str_set(&forms.items[i], str_printf("snug %s%s%s", command->name,
                                            *forms.items[i] ? " " : "", forms.items[i]));
    return strvec_join(&forms, "\n");
}

static void add_section(struct strbuf *out, const char *heading, const char *text)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, text, '\n');
    strbuf_printf(out, "\n%s:\n", heading);
    for (size_t i = 0; i < lines.count; i++)
        strbuf_printf(out, "  %s\n", lines.items[i]);
}

/* A label, and beside it text that wraps within its own column. */
static void add_item(struct strbuf *out, const char *label, size_t indent, const char *text)
{
    size_t column = strlen(label) + 2;
    strbuf_printf(out, "  %s", label);
    if (column + 2 > indent)
        column = WIDTH;
    for (size_t length; (length = strcspn(text, " "));
         text += length + strspn(text + length, " ")) {
        if (column + 1 + length > WIDTH) {
            strbuf_putc(out, '\n');
            column = 0;
        }
        size_t gap = column < indent ? indent - column : 1;
        strbuf_printf(out, "%*s%.*s", (int)gap, "", (int)length, text);
        column += gap + length;
    }
    strbuf_putc(out, '\n');
}

void help_add_overview(struct strbuf *out)
{
    strbuf_puts(out, "snug: " SNUG_SUMMARY "\n");
    add_section(out, "Examples", help_examples);
    strbuf_puts(out, "\nUsage:\n  snug COMMAND [OPTIONS]\n\nCommands:\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));)
        add_item(out, c->name, 12, c->summary);
    strbuf_puts(out, "\nThe same command line resumes too. 'snug help COMMAND' lists a command's "
                     "options, and\n'snug --version' prints the version.\n");
}

static void add_options(struct strbuf *out, unsigned bit)
{
    const char *heading = NULL;
    for (struct option_walk w = {0}; option_next(&w);) {
        if (!option_is_flag_of(w.row, bit))
            continue;
        const char *title = bit & FOR_TASK ? w.group->title : "Options";
        if (!str_equal(title, heading))
            strbuf_printf(out, "\n%s:\n", heading = title);
        AUTO(str_free) char *label = help_option_label(w.row);
        add_item(out, label, HELP_COLUMN, w.row->help);
    }
}

void help_add_command(struct strbuf *out, const struct subcommand *command)
{
    unsigned bit = syntax_find(command->name)->bit;
    AUTO(str_free) char *usage = help_usage(command);
    strbuf_printf(out, "snug %s: %s\n", command->name, command->summary);
    if (command->examples)
        add_section(out, "Examples", command->examples);
    add_section(out, "Usage", usage);
    if (bit & FOR_RESUME) {
        add_options(out, FOR_RESUME | FOR_CANCEL);
        strbuf_puts(out, "\nEvery option of 'snug run' may be added. A live run takes caps, "
                         "--budget, -j and\n--retry-failed.\n");
        return;
    }
    add_options(out, bit);
    if (bit & FOR_TASK) {
        add_section(out, "Placeholders", help_placeholders);
        add_section(out, "Formulas", help_formulas);
    }
    if (bit == FOR_RUN)
        add_section(out, "Exit status", help_exit_statuses);
}
