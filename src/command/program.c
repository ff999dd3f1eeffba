#include "command/program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "command/shell_split.h"
#include "command/shell_verdict.h"
#include "input/stamp.h"
#include "os/file.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-"

enum { SOURCE_MAX_BYTES = 16 << 20, SCRIPT_MAX_BYTES = 1 << 20 };

static const char shell_words[] =
    " . alias bg break case cd command continue echo eval exec exit export false fg for function"
    " getopts hash if jobs kill local printf pwd read readonly return set shift source test time"
    " times trap true type ulimit umask unalias unset until wait while"
    " builtin coproc declare let mapfile popd pushd readarray select shopt typeset"
    " caller compgen dirs disown enable help history ";
static const char script_suffixes[] =
    " .py .sh .bash .zsh .R .r .pl .rb .jl .js .mjs .jar .awk .sed .lua .tcl .m .php .ipynb ";

/* The PATH that tasks get: NULL for snug's own. */
static const char *task_path(const struct spec *spec)
{
    const struct setting *path = settings_find(&spec->env, "PATH");
    return path ? path->text : NULL;
}

/* The first line of a file that begins with #!, without those two; else NULL. */
static char *read_shebang(const char *path)
{
    char head[256] = "";
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 2 || !str_starts(head, "#!"))
        return NULL;
    const char *line = head + 2 + strspn(head + 2, " \t");
    return str_ndup(line, strcspn(line, "\n"));
}

/* Of a #! line: its first word, or the one that `env` would look for. */
static const char *interpreter_of(char *line)
{
    char *rest = NULL;
    const char *first = strtok_r(line, " \t", &rest), *second = strtok_r(NULL, " \t", &rest);
    bool by_env = second && str_equal(path_base(first), "env") && access(first, X_OK) == 0;
    return by_env && second[0] != '-' && !strchr(second, '=') ? second : first;
}

static bool check_interpreter(const char *name, const char *path, const char *search,
                              struct error *err)
{
    AUTO(str_free) char *line = read_shebang(path);
    if (!line)
        return true;
    if (str_ends(line, "\r")) {
        error_hint(err, "save it with Unix line ends: sed -i 's/\\r$//' %s", path);
        return error_set(err, "cannot run '%s': its #! line has a Windows line end", name);
    }
    const char *interpreter = interpreter_of(line);
    AUTO(str_free)
    char *found =
        interpreter ? path_find_program(interpreter, interpreter == line ? "." : search) : NULL;
    if (!interpreter || found)
        return true;
    error_hint(err, "install or load it, or correct the #! line of '%s'", path);
    return error_set(err, "cannot run '%s': its interpreter '%s' is not there", name, interpreter);
}

static bool check_name(const char *name, const char *search, struct error *err)
{
    AUTO(str_free) char *path = path_find_program(name, search);
    if (path)
        return check_interpreter(name, path, search, err);
    struct stat st;
    bool exists = stat(name, &st) == 0;
    if (!strchr(name, '/')) {
        if (shell_has_function(name))
            error_hint(err, "it is a function of bash, so put the command in quotes: '%s {}'",
                       name);
        else if (exists && S_ISREG(st.st_mode))
            error_hint(err, "for the file in this directory, write ./%s", name);
        else
            error_hint(err, "check its spelling, or give its whole path");
        return error_set(err, "cannot run '%s': command not found on PATH", name);
    }
    if (!exists)
        return error_errno(err, "cannot run '%s'", name);
    if (S_ISDIR(st.st_mode))
        return error_set(err, "cannot run '%s': it is a directory", name);
    error_hint(err, "chmod +x %s, or put its interpreter before it", name);
    return error_set(err, "cannot run '%s': it is not executable", name);
}

static bool check_in_image(const struct spec *spec, const struct container *container,
                           const char *name, struct error *err)
{
    bool is_hosts = strchr(name, '/') && *name != '/';
    if (!container_has_program(container, name)) {
        if (is_hosts && !check_name(name, NULL, err))
            return false;
        error_hint(err, str_equal(name, "/bin/sh")
                            ? "give the command as separate words, which need no shell"
                            : "check its spelling, or choose an image that has it");
        return error_set(err, "cannot run '%s': it is not in the image '%s'", name, spec->image);
    }
    AUTO(str_free) char *line = is_hosts ? read_shebang(name) : NULL;
    if (line && str_ends(line, "\r"))
        return check_interpreter(name, name, NULL, err);
    const char *interpreter = line ? interpreter_of(line) : NULL;
    if (!interpreter || container_has_program(container, interpreter))
        return true;
    error_hint(err, "choose an image that has it, or correct the #! line of '%s'", name);
    return error_set(err, "cannot run '%s': its interpreter '%s' is not in the image '%s'", name,
                     interpreter, spec->image);
}

static bool check_program(const struct spec *spec, const struct container *container,
                          const char *name, struct error *err)
{
    if (container)
        return check_in_image(spec, container, name, err);
    return spec->image || check_name(name, task_path(spec), err);
}

/* The program that a script surely starts with and cannot do without, or NULL. */
static char *first_program(const char *text)
{
    AUTO(shell_text_free) struct shell_text script = {0};
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    shell_text_puts(&script, text);
    shell_outline_read(&outline, &script);
    AUTO(shell_verdict_free) struct shell_verdict verdict = shell_verdict_of(&script, &outline);
    const struct shell_command *first = outline.count ? outline.pipelines->commands : NULL;
    const char *name = first && !verdict.pipelines->commands->may_be_script ? first->program : NULL;
    if (!name || name[strspn(name, NAME_CHARACTERS)] || first->start != strspn(text, " \t\n") ||
        !str_starts(text + first->start, name) || text[first->start + strlen(name)] == '=')
        return NULL;
    bool may_be_absent = verdict.pipelines->is_tested || strstr(text, "||") || getenv("BASH_ENV") ||
                         str_list_has(shell_words, ' ', name);
    return may_be_absent ? NULL : str_dup(name);
}

/* The file of --python FILE:FUNCTION, or NULL where it names a module. */
static char *python_file(const char *target)
{
    const char *colon = strrchr(target, ':');
    AUTO(str_free) char *where = str_ndup(target, colon ? (size_t)(colon - target) : 0);
    return str_ends(where, ".py") || strchr(where, '/') ? STEAL(where) : NULL;
}

bool program_check(const struct spec *spec, const struct container *container, const char *fixed,
                   struct error *err)
{
    const char *search = task_path(spec);
    if (!fixed || (search && strchr(search, '{')))
        return true;
    if (spec->python) {
        AUTO(str_free) char *file = python_file(spec->python);
        if (file && access(file, R_OK) != 0)
            return error_errno(err, "cannot read '%s', which --python names", file);
    }
    if (spec->command.count != 1 || !(str_equal(fixed, "/bin/sh") || str_ends(fixed, "/bash")))
        return check_program(spec, container, fixed, err);
    if (container && !container_bash(container) && !check_program(spec, container, fixed, err))
        return false;
    AUTO(str_free) char *first = first_program(spec->command.items[0]);
    return !first || (spec->cd_out && strchr(first, '/')) ||
           check_program(spec, container, first, err);
}

static bool is_binary_program(const char *path)
{
    char magic[4] = "";
    AUTO(fd_close) int fd = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
           memcmp(magic, ELFMAG, sizeof magic) == 0;
}

/* Whether the file is a script or a program, as is the last word of `mpirun -n 2 ./simulate`. */
static bool is_code(const char *path)
{
    struct stat st;
    if (stat(path, &st) != 0 || !S_ISREG(st.st_mode))
        return false;
    const char *suffix = strrchr(path_base(path), '.');
    AUTO(str_free) char *shebang = read_shebang(path);
    return shebang || (suffix && str_list_has(script_suffixes, ' ', suffix)) ||
           is_binary_program(path);
}

/* Of a module, the file that it would be in the working directory. */
static char *python_source(const char *target)
{
    char *file = python_file(target);
    AUTO(str_free) char *module = str_ndup(target, strcspn(target, ":"));
    for (char *dot; (dot = strchr(module, '.'));)
        *dot = '/';
    return file ? file : str_printf("%s.py", module);
}

bool program_function_takes(const struct spec *spec, const char *value)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strbuf_free) struct strbuf source = {0};
    const char *colon = spec->python ? strrchr(spec->python, ':') : NULL;
    AUTO(str_free) char *path = colon ? python_source(spec->python) : NULL;
    if (!path || !file_read(path, &source, SOURCE_MAX_BYTES, &ignored))
        return false;
    AUTO(str_free) char *parameter = str_dup(value);
    for (char *mark; (mark = strpbrk(parameter, ".-"));)
        *mark = '_';
    AUTO(str_free) char *head = str_printf("def %s(", colon + 1);
    const char *at = strstr(strbuf_text(&source), head);
    int depth = 1;
    for (at = at ? at + strlen(head) : ""; *at && depth; at++) {
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        const char *name = at + 1 + strspn(at + 1, " \t\r\n");
        if (*at == ',' && depth == 1 && str_starts(name, parameter) &&
            strchr(" \t\r\n,:=)", name[strlen(parameter)]))
            return true;
    }
    return false;
}

static void list_files(const struct spec *spec, struct strvec *files)
{
    if (spec->python)
        strvec_take(files, python_source(spec->python));
    AUTO(split_command_free) struct split_command split = shell_split(&spec->command);
    for (size_t i = 0; i < split.count; i++) {
        const struct split_word *word = &split.words[i];
        AUTO(str_free)
        char *program = word->is_program && !spec->image
                            ? path_find_program(word->text, task_path(spec))
                            : NULL;
        if (program || is_code(word->text))
            strvec_push(files, program ?: word->text);
    }
    if (spec->setup && access(spec->setup, R_OK) == 0)
        strvec_push(files, spec->setup);
}

uint64_t program_hash(const struct spec *spec)
{
    AUTO(strvec_free) struct strvec files = {0};
    list_files(spec, &files);
    uint64_t hash = 0;
    for (size_t i = 0; i < files.count; i++) {
        uint64_t content = stamp_file_hash(files.items[i]);
        hash = XXH64(&content, sizeof content, hash);
    }
    return hash | 1;
}

char *program_text(const struct spec *spec)
{
    AUTO(str_free) char *command = strvec_join(&spec->command, " ");
    struct strbuf text = {0};
    strbuf_printf(&text, "%s\n", command);
    for (size_t i = 0; i < spec->env.count; i++)
        strbuf_printf(&text, "%s=%s\n", spec->env.items[i].name, spec->env.items[i].text);
    AUTO(strvec_free) struct strvec files = {0};
    list_files(spec, &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(strbuf_free) struct strbuf script = {0};
        if (!is_binary_program(files.items[i]) &&
            file_read(files.items[i], &script, SCRIPT_MAX_BYTES, &ignored))
            strbuf_printf(&text, "%s\n", strbuf_text(&script));
    }
    return strbuf_take(&text);
}

char *program_find(const struct spec *spec, const char *name)
{
    return spec->image || str_list_has(shell_words, ' ', name)
               ? NULL
               : path_find_program(name, task_path(spec));
}

/* A project that is the home directory or the root does not take in all that is installed there. */
bool program_is_installed(const char *path, bool found_on_path, const char *project)
{
    if (!found_on_path && !is_binary_program(path))
        return false;
    AUTO(str_free) char *real = realpath(path, NULL);
    return !real || !str_starts(real, project) || str_equal(project, "/") ||
           strstr(real + strlen(project) - 1, "/.local/") ||
           strstr(real + strlen(project), "conda");
}

uint64_t program_installed_hash(const struct spec *spec)
{
    AUTO(strvec_free) struct strvec files = {0};
    AUTO(str_free) char *project = path_absolute("");
    uint64_t hash = 0;
    if (!spec->image) /* its programs are a dependency, with the rest of it */
        list_files(spec, &files);
    for (size_t i = 0; i < files.count; i++) {
        AUTO(str_free) char *on_path = program_find(spec, path_base(files.items[i]));
        if (program_is_installed(files.items[i], str_equal(on_path, files.items[i]), project))
            hash += stamp_file_hash(files.items[i]);
    }
    return hash | 1;
}
