#include "command/code_programs.h"

#include "os/file.h"

/* What a program makes of its operands. */
enum operands {
    NAMES_SCRIPT,  /* the first is a file of code, and the rest are that script's */
    FIRST_IS_CODE, /* unless an option gave the code */
    EACH_IS_CODE,
    JOINS_THEM,
    JOINS_TEMPLATE, /* up to :::, as GNU parallel does. With none, the words after it are code */
};

enum trait {
    READS_INPUT = 1,   /* with no other code, it reads some from standard input */
    MIXES_OPTIONS = 2, /* they may follow its operands */
    WHOLE_OPTIONS = 4, /* -abc is one option */
    COMMON_WORD = 8,   /* its name is often an argument of other programs */
};

enum { ALL = 1000 };

/* Lists are separated by spaces. */
static const struct code_program {
    const char *name; /* without a version: python stands for python3.12 too */
    enum code_language language;
    enum operands operands;
    unsigned traits;
    unsigned skipped;     /* operands that come first and are neither code nor a script: a host */
    const char *code;     /* options that code follows */
    const char *valued;   /* options that something else follows */
    const char *optional; /* options that take the rest of their word, if there is any */
    const char *no_code;  /* options after which no operand or input is code */
} programs[] = {
#define PYTHON CODE_PYTHON, NAMES_SCRIPT, READS_INPUT, .code = "-c", "-W -X", .no_code = "-m"
#define AWK CODE_LIKE_C, FIRST_IS_CODE, .code = "-e --source", .no_code = "-f --file"
#define SED                                                                                        \
    CODE_SED, FIRST_IS_CODE, MIXES_OPTIONS | COMMON_WORD, .code = "-e --expression",               \
                                                          "-l --line-length", "-i", "-f --file"
#define SHELL CODE_SHELL, NAMES_SCRIPT, READS_INPUT, .valued = "-o -O", .no_code = "-c"
#define SU                                                                                         \
    CODE_SHELL, NAMES_SCRIPT, READS_INPUT | COMMON_WORD, ALL,                                      \
        .code = "-c --command --session-command", "-s -g -G -w"
#define MYSQL                                                                                      \
    CODE_MYSQL, NAMES_SCRIPT, READS_INPUT, ALL, .code = "-e --execute", "-u -h -P -D -S", "-p"
    {"python", PYTHON},
    {"pypy", PYTHON},
    {"perl", CODE_PERL, NAMES_SCRIPT, READS_INPUT, .code = "-e -E", "-I", "-i -m -M -F -x"},
    {"ruby", CODE_RUBY, NAMES_SCRIPT, READS_INPUT, .code = "-e", "-I -r", "-i -F"},
    {"node", CODE_LIKE_C, NAMES_SCRIPT, READS_INPUT, .code = "-e -p -pe --eval --print", "-r"},
    {"julia", CODE_JULIA, NAMES_SCRIPT, READS_INPUT, .code = "-e -E --eval", "-t -p"},
    {"php", CODE_PHP, NAMES_SCRIPT, .code = "-r", "-d"},
    {"lua", CODE_LUA, NAMES_SCRIPT, READS_INPUT, .code = "-e", "-l"},
    {"Rscript", CODE_LIKE_C, NAMES_SCRIPT, READS_INPUT, .code = "-e"},
    {"R", CODE_LIKE_C, NAMES_SCRIPT, READS_INPUT, .code = "-e", .no_code = "-f --file"},
    {"awk", AWK, .valued = "-v -F"},
    {"gawk", AWK, .valued = "-v -F -i"},
    {"mawk", AWK, .valued = "-v -F -W"},
    {"bioawk", AWK, .valued = "-v -F -c"},
    {"sed", SED},
    {"gsed", SED},
    {"printf", CODE_FORMAT, FIRST_IS_CODE, COMMON_WORD, .valued = "-v"},
    {"jq", CODE_JQ, FIRST_IS_CODE, MIXES_OPTIONS, .valued = "-L --indent",
     .no_code = "-f --from-file"},
    {"sqlite3", CODE_SQL, EACH_IS_CODE, READS_INPUT | MIXES_OPTIONS | WHOLE_OPTIONS, 1,
     .code = "-cmd", "-init -separator -newline -nullvalue"},
    {"duckdb", CODE_SQL, EACH_IS_CODE, READS_INPUT | MIXES_OPTIONS | WHOLE_OPTIONS, 1, "-c -s -cmd",
     "-init -separator -newline -nullvalue", .no_code = "-f"},
    {"psql", CODE_SQL, NAMES_SCRIPT, READS_INPUT, ALL, "-c --command", "-d -h -p -U -v -o -F -P",
     .no_code = "-f --file"},
    {"mysql", MYSQL},
    {"mariadb", MYSQL},
    {"gnuplot", CODE_GNUPLOT, NAMES_SCRIPT, READS_INPUT | MIXES_OPTIONS | WHOLE_OPTIONS,
     .code = "-e"},
    {"octave", CODE_MATLAB, NAMES_SCRIPT, READS_INPUT, .code = "--eval", "-p --path"},
    {"octave-cli", CODE_MATLAB, NAMES_SCRIPT, READS_INPUT, .code = "--eval", "-p --path"},
    {"matlab", CODE_MATLAB, NAMES_SCRIPT, READS_INPUT | WHOLE_OPTIONS, ALL, .code = "-batch -r"},

    /* The script after a shell's -c is shell_rules.c's to deal with. */
    {"sh", SHELL},
    {"bash", SHELL},
    {"dash", SHELL},
    {"zsh", SHELL},
    {"ksh", SHELL},
    {"ssh", CODE_SHELL, JOINS_THEM, READS_INPUT | COMMON_WORD, 1,
     .valued = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"},
    {"watch", CODE_SHELL, JOINS_THEM, COMMON_WORD, .valued = "-n -q --interval --equexit", "-d",
     "-x --exec"},
    {"parallel", CODE_SHELL, JOINS_TEMPLATE, READS_INPUT | COMMON_WORD,
     .valued = "-a -C -d -E -I -j -L -n -N -P -S -s --arg-file --basefile --block --block-size "
               "--colsep --delay --delimiter --env --halt --header --joblog --jobs --load "
               "--max-args --max-procs --memfree --nice --recend --recstart --results --retries "
               "--return --slf --sshlogin --sshloginfile --tagstring --timeout --tmpdir --wd "
               "--workdir",
     .no_code = "-q --quote"},
    {"su", SU},
    {"runuser", SU, .no_code = "-u --user"},
    {"flock", CODE_SHELL, NAMES_SCRIPT, 0, 1, "-c --command", .valued = "-w -E --timeout --wait"},
    {"script", CODE_SHELL, NAMES_SCRIPT, COMMON_WORD, ALL, .code = "-c --command"},
    {"sbatch", CODE_SHELL, NAMES_SCRIPT, READS_INPUT, ALL, .code = "--wrap"},
    {"qsub", CODE_SHELL, NAMES_SCRIPT, READS_INPUT, .skipped = ALL},
    {"at", CODE_SHELL, NAMES_SCRIPT, READS_INPUT | COMMON_WORD, ALL, .no_code = "-f"},
};

static const char jq_options_of_two[] = "--arg --argjson --slurpfile --rawfile";
static const char sed_extended_options[] = "-E -r --regexp-extended";

struct argument_reader {
    const struct code_program *program;
    struct code_call *call;
    const struct shell_word *words;
    size_t at, count;
    size_t operand_count;
    const struct shell_text *first_operand; /* where that may be the code */
    bool has_code;                          /* an option gave it, or said that there is none */
};

static const struct code_program *find_program(const struct shell_word *word)
{
    AUTO(str_free) char *path = shell_text_outline(&word->text);
    const char *name = path_base(path);
    for (const struct code_program *p = programs; p < programs + ARRAY_LEN(programs); p++) {
        const char *version = str_starts(name, p->name) ? name + strlen(p->name) : "none";
        if (!version[strspn(version, "0123456789.")])
            return p;
    }
    return NULL;
}

/* Adds a word to the code, but for its first `skipped` units. */
static void add_code(struct argument_reader *r, const struct shell_text *word, size_t skipped,
                     char separator)
{
    if (r->call->code.count)
        shell_text_add(&r->call->code, separator);
    for (size_t i = skipped; i < word->count; i++)
        shell_text_add(&r->call->code, word->units[i]);
    r->has_code = true;
}

static bool has_option(const char *list, const char *option)
{
    return str_list_has(list, ' ', option);
}

/* `rest` is where the value would begin in the option's own word. Returns whether it takes one. */
static bool read_option(struct argument_reader *r, const char *option,
                        const struct shell_text *word, size_t rest)
{
    const struct code_program *program = r->program;
    bool is_attached = rest < word->count;
    r->has_code |= has_option(program->no_code, option);
    if (program->language == CODE_SED && has_option(sed_extended_options, option))
        r->call->language = CODE_SED_EXTENDED;
    if (has_option(program->code, option) && (is_attached || r->at < r->count))
        add_code(r, is_attached ? word : &r->words[r->at++].text, is_attached ? rest : 0, '\n');
    else if (has_option(program->valued, option))
        r->at += !is_attached;
    else if (program->language == CODE_JQ && has_option(jq_options_of_two, option))
        r->at += 2;
    else
        return has_option(program->optional, option);
    return true;
}

static void read_options(struct argument_reader *r, const struct shell_text *word, char *text)
{
    if (text[1] == '-' || (r->program->traits & WHOLE_OPTIONS) ||
        has_option(r->program->code, text)) {
        size_t length = strcspn(text, "=");
        text[length] = '\0';
        read_option(r, text, word, length + 1);
        return;
    }
    for (size_t i = 1; text[i] && !read_option(r, (char[]){'-', text[i], '\0'}, word, i + 1);)
        i++;
}

static bool is_source_mark(const struct shell_word *word)
{
    return shell_text_is(&word->text, "::: :::+ :::: ::::+");
}

/* At the first of the words. */
static void read_joined(struct argument_reader *r)
{
    bool is_template = r->program->operands == JOINS_TEMPLATE;
    bool has_command = !is_template || !is_source_mark(&r->words[r->at]);
    r->call->joins_words = true;
    r->call->passes_input = !is_template;
    for (r->at += !has_command; r->at < r->count; r->at++) {
        if (is_template && is_source_mark(&r->words[r->at]))
            break;
        add_code(r, &r->words[r->at].text, 0, has_command ? ' ' : '\n');
    }
}

/* Returns whether the words after it may still matter. */
static bool read_operand(struct argument_reader *r, const struct shell_text *word)
{
    enum operands operands = r->program->operands;
    if (r->operand_count++ < r->program->skipped)
        return true;
    if (operands >= JOINS_THEM && !r->has_code) {
        r->at--;
        read_joined(r);
    } else if (operands == FIRST_IS_CODE) {
        r->first_operand = r->first_operand ?: word;
    } else if (operands == EACH_IS_CODE) {
        add_code(r, word, 0, '\n');
    } else {
        r->has_code |= !shell_text_is(word, "- /dev/stdin");
    }
    return r->program->traits & MIXES_OPTIONS;
}

static void read_arguments(struct argument_reader *r)
{
    bool is_shell = r->program->language == CODE_SHELL && !r->program->skipped &&
                    r->program->operands == NAMES_SCRIPT;
    for (bool has_options = true; r->at < r->count;) {
        const struct shell_text *word = &r->words[r->at++].text;
        AUTO(str_free) char *text = shell_text_outline(word);
        if (is_shell && *text == '-' && text[1] != '-' && strchr(text, 's'))
            return;
        if (has_options && str_equal(text, "--"))
            has_options = false;
        else if (has_options && *text == '-' && text[1])
            read_options(r, word, text);
        else if (!read_operand(r, word))
            return;
    }
}

bool code_call_read(struct code_call *call, const struct shell_word *words, size_t count,
                    bool is_run)
{
    const struct code_program *program = find_program(words);
    *call = (struct code_call){0};
    if (!program || (!is_run && (program->traits & COMMON_WORD)))
        return false;
    struct argument_reader r = {program, call, words, .at = 1, .count = count};
    call->program = program->name;
    call->language = program->language;
    read_arguments(&r);
    if (r.first_operand && !r.has_code)
        add_code(&r, r.first_operand, 0, '\n');
    call->word_count = MIN(r.at, count);
    call->reads_code = (program->traits & READS_INPUT) && !r.has_code;
    return true;
}

void code_call_free(struct code_call *call)
{
    shell_text_free(&call->code);
}
