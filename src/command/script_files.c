#include "command/script_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command/program.h"
#include "command/python_imports.h"
#include "os/file.h"

enum { MAX_SCRIPT_BYTES = 1 << 20, MAX_SCRIPTS = 200 };

struct script_files {
    const struct spec *spec;
    const char *project;
    struct strvec found;
    struct strvec scanned;     /* real paths */
    struct strvec python_dirs; /* that the command or a script has put on PYTHONPATH */
};

struct language {
    const char *suffix, *interpreter;
    void (*scan)(struct script_files *self, const char *path); /* NULL: `loader` is looked for */
    const char *loader; /* what a line that loads another file has */
};

static void scan_shell(struct script_files *self, const char *path);
static void scan_python(struct script_files *self, const char *path);
static void scan_lines(struct script_files *self, const char *path, const char *loader);

static const struct language languages[] = {
    {".sh", "sh", .scan = scan_shell},
    {".bash", .scan = scan_shell},
    {".py", "python", .scan = scan_python},
    {".R", "Rscript", .loader = "source("},
    {".r", .loader = "source("},
    {".jl", "julia", .loader = "include("},
    {".pl", "perl", .loader = "require"},
    {".awk", .loader = "@include"},
};

struct script_files *script_files_new(const struct spec *spec, const char *project)
{
    struct script_files *self = xmalloc(sizeof *self);
    *self = (struct script_files){spec, .project = project};
    return self;
}

void script_files_free(struct script_files **self)
{
    strvec_free(&(*self)->found);
    strvec_free(&(*self)->scanned);
    strvec_free(&(*self)->python_dirs);
    free(*self);
}

static bool is_file(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static const struct language *language_by_suffix(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(languages); i++)
        if (str_ends(path, languages[i].suffix))
            return &languages[i];
    return NULL;
}

/* By its suffix, or by the #! line of one that has none. */
static const struct language *language_of(const char *path)
{
    if (strchr(path_base(path), '.'))
        return language_by_suffix(path);
    char line[256] = "";
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !str_starts(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = ARRAY_LEN(languages); i--;) /* "sh" last, since a folder's name may hold it */
        if (languages[i].interpreter && strstr(line, languages[i].interpreter))
            return &languages[i];
    return NULL;
}

bool script_files_is_code(const char *path)
{
    return language_of(path) || access(path, X_OK) == 0;
}

static void scan_once(struct script_files *self, const char *path, enum path_use use)
{
    if (!is_file(path))
        return;
    const struct language *language = use == PATH_SOURCED ? languages : language_of(path);
    AUTO(str_free) char *real = language ? realpath(path, NULL) : NULL;
    if (!real || strvec_has(&self->scanned, real) || self->scanned.count == MAX_SCRIPTS)
        return;
    strvec_push(&self->scanned, real);
    if (language->scan)
        language->scan(self, path);
    else
        scan_lines(self, path, language->loader);
}

/* Whether the file belongs to the system or to a shell's start-up. Such files change for reasons
 * that have nothing to do with the campaign. */
static bool sets_up_environment(const char *path)
{
    const char *name = path_base(path);
    return str_starts(path, "/etc/") || str_starts(path, "/usr/") || strstr(path, "/profile.d/") ||
           (*name == '.' && (str_ends(name, "rc") || str_ends(name, "profile")));
}

/* Adds a file of the project. A missing one is added too, since the script may make it: it is then
 * known to be output. */
static void add_file(struct script_files *self, const char *path, enum path_use use)
{
    path += str_starts(path, self->project) ? strlen(self->project) : 0;
    if (strvec_has(&self->found, path) || program_is_installed(path, false, self->project))
        return;
    scan_once(self, path, use);
    if (!strvec_has(&self->found, path))
        strvec_push(&self->found, path);
}

/* A relative name is looked for in the working directory, and beside the script. Of what a script
 * names by an absolute path, only that which it loads may be outside the project. */
static void add_named(struct script_files *self, const char *script, const char *name,
                      enum path_use use, bool is_loaded)
{
    AUTO(str_free) char *dir = path_dir(script);
    AUTO(str_free) char *beside = path_join(dir, name);
    if (sets_up_environment(name) ||
        (*name == '/' && !is_loaded && program_is_installed(name, true, self->project)))
        return;
    bool is_beside = !str_equal(dir, ".") && is_file(beside);
    if (!is_beside || is_file(name))
        add_file(self, name, use);
    if (is_beside)
        add_file(self, beside, use);
}

static char *read_script(const char *path)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error ignored = {0};
    file_read(path, &text, MAX_SCRIPT_BYTES, &ignored);
    return str_dup(strbuf_text(&text));
}

static void add_shell_word(struct script_files *self, const char *script, const char *word,
                           enum path_use use)
{
    bool is_searched = use == PATH_PROGRAM && !strchr(word, '/');
    AUTO(str_free) char *on_path = is_searched ? program_find(self->spec, word) : NULL;
    if (use == PATH_PYTHON_DIR) {
        AUTO(str_free) char *dir = path_dir(script);
        strvec_take(&self->python_dirs, path_join(dir, word));
    }
    if (use == PATH_PYTHON_DIR || use == PATH_PYTHON_CODE)
        script_files_add_word(self, word, use);
    else if (on_path && !program_is_installed(on_path, true, self->project))
        add_file(self, on_path, use);
    else if (use == PATH_SOURCED || (use == PATH_PROGRAM && !is_searched) ||
             (use < PATH_GLOB && language_by_suffix(word)))
        add_named(self, script, word, use, use == PATH_SOURCED);
}

static void scan_shell(struct script_files *self, const char *path)
{
    AUTO(str_free) char *text = read_script(path);
    AUTO(shell_paths_free) struct shell_paths paths = {0};
    AUTO(strvec_free) struct strvec words = {0}, written = {0};
    shell_paths_of_script(&paths, text);
    for (size_t i = 0; i < paths.count; i++) {
        strvec_take(&words, shell_text_outline(&paths.items[i].text));
        if (paths.items[i].use >= PATH_WRITE)
            strvec_push(&written, path_base(words.items[i]));
    }
    for (size_t i = 0; i < paths.count; i++)
        if (!strvec_has(&written, path_base(words.items[i])))
            add_shell_word(self, path, words.items[i], paths.items[i].use);
    if (strstr(text, "python") && strstr(text, "<<")) /* code in a here-document */
        script_files_add_word(self, text, PATH_PYTHON_CODE);
}

static void scan_python(struct script_files *self, const char *path)
{
    python_imports_of_script(path, self->spec, &self->python_dirs, &self->found);
}

/* Takes each quoted name of a script, on the lines that load one. */
static void scan_lines(struct script_files *self, const char *path, const char *loader)
{
    AUTO(str_free) char *text = read_script(path);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        line[strcspn(line, "#")] = '\0';
        char *at = strstr(line, loader);
        for (char *end; at && (at = strpbrk(at, "'\"")) && (end = strchr(at + 1, *at));
             at = end + 1) {
            *end = '\0';
            if (language_by_suffix(at + 1))
                add_named(self, path, at + 1, PATH_READ, true);
        }
    }
}

void script_files_add_word(struct script_files *self, const char *word, enum path_use use)
{
    if (use == PATH_PYTHON_DIR)
        strvec_push(&self->python_dirs, word);
    else if (use == PATH_PYTHON_CODE)
        python_imports_of_code(word, self->spec, &self->python_dirs, &self->found);
    else if (use != PATH_SOURCED || !sets_up_environment(word))
        scan_once(self, word, use);
}

void script_files_add_function(struct script_files *self)
{
    python_imports_of_function(self->spec, &self->python_dirs, &self->found);
}

const struct strvec *script_files_found(const struct script_files *self)
{
    return &self->found;
}
