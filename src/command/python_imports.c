#include "command/python_imports.h"

#include <unistd.h>

#include "os/file.h"

enum { MAX_SOURCE_BYTES = 16 << 20, MAX_MODULES = 1000 };

struct import_search {
    struct strvec roots;
    struct strvec *files;
};

static void scan(struct import_search *search, const char *path);

static bool add_if_there(struct import_search *search, const char *path)
{
    if (access(path, R_OK) != 0)
        return false;
    if (!strvec_has(search->files, path) && search->files->count < MAX_MODULES) {
        strvec_push(search->files, path);
        scan(search, path);
    }
    return true;
}

/* Adds each package along a dotted name, and the module at its end. */
static bool add_beneath(struct import_search *search, const char *root, const char *dotted)
{
    AUTO(strvec_free) struct strvec parts = {0};
    AUTO(str_free) char *stem = str_dup(str_equal(root, ".") ? "" : root);
    bool found = false;
    strvec_split(&parts, dotted, '.');
    for (size_t i = 0; i < parts.count && *parts.items[i]; i++) {
        str_set(&stem, path_join(stem, parts.items[i]));
        AUTO(str_free) char *package = path_join(stem, "__init__.py");
        AUTO(str_free) char *module = str_printf("%s.py", stem);
        found |= add_if_there(search, package) || add_if_there(search, module);
    }
    return found;
}

static void add_module(struct import_search *search, const char *importer, const char *name)
{
    size_t dots = strspn(name, ".");
    AUTO(str_free) char *dir = str_dup(importer);
    for (size_t i = 0; i < dots; i++)
        str_set(&dir, path_dir(dir));
    if (dots)
        add_beneath(search, dir, name + dots);
    for (size_t i = 0; !dots && i < search->roots.count; i++)
        if (add_beneath(search, search->roots.items[i], name))
            return;
}

/* `words` follow "import" or "from". A name after `from X import` may be a module too. */
static void read_import(struct import_search *search, const char *path, char *words, bool is_from)
{
    static const char gaps[] = " \t\r\n,()\\";
    char *rest = NULL;
    const char *package = is_from ? strtok_r(words, gaps, &rest) : "";
    if (!package || (is_from && !str_equal(strtok_r(NULL, gaps, &rest), "import")))
        return;
    for (char *word; (word = strtok_r(rest ? NULL : words, gaps, &rest));) {
        AUTO(str_free)
        char *name =
            str_printf("%s%s%s", package, *package && !str_ends(package, ".") ? "." : "", word);
        if (str_equal(word, "as"))
            strtok_r(NULL, gaps, &rest);
        else
            add_module(search, path, name);
    }
}

static void add_root(struct import_search *search, const char *dir)
{
    if (!strvec_has(&search->roots, dir) && !strstr(dir, "-packages") && access(dir, X_OK) == 0)
        strvec_push(&search->roots, dir);
}

/* Takes each quoted text as a folder: from the working directory, and from the file's own. */
static void read_path_change(struct import_search *search, const char *path, const char *line)
{
    AUTO(str_free) char *own = path_dir(path);
    for (const char *end; (line = strpbrk(line, "'\"")) && (end = strchr(line + 1, *line));
         line = end + 1) {
        AUTO(str_free) char *dir = str_ndup(line + 1, (size_t)(end - line - 1));
        AUTO(str_free) char *beside = path_join(own, dir + (*dir == '/'));
        add_root(search, dir);
        add_root(search, beside);
    }
}

static void scan_code(struct import_search *search, const char *path, const char *code)
{
    for (const char *at = code; *(at += strspn(at, " \t\r\n;:"));) {
        size_t length = strcspn(at, *at == '#' ? "\n" : "\n;:#");
        bool is_from = str_starts(at, "from ");
        if (is_from && memchr(at, '(', length))
            length = strcspn(at, ")");
        AUTO(str_free) char *statement = str_ndup(at, length);
        if (is_from || str_starts(at, "import "))
            read_import(search, path, strchr(statement, ' '), is_from);
        else if (str_starts(at, "sys.path"))
            read_path_change(search, path, statement);
        at += length;
    }
}

static void scan(struct import_search *search, const char *path)
{
    AUTO(strbuf_free) struct strbuf source = {0};
    AUTO(error_clear) struct error ignored = {0};
    file_read(path, &source, MAX_SOURCE_BYTES, &ignored);
    scan_code(search, path, strbuf_text(&source));
}

static void add_usual_roots(struct import_search *search, const struct spec *spec,
                            const struct strvec *more)
{
    const struct setting *given = settings_find(&spec->env, "PYTHONPATH");
    AUTO(strvec_free) struct strvec dirs = {0};
    strvec_extend(&dirs, more);
    strvec_split(&dirs, given ? given->text : getenv("PYTHONPATH") ?: "", ':');
    add_root(search, ".");
    for (size_t i = 0; i < dirs.count; i++)
        add_root(search, dirs.items[i]);
}

void python_imports_of_script(const char *script, const struct spec *spec,
                              const struct strvec *dirs, struct strvec *files)
{
    struct import_search search = {.files = files};
    strvec_take(&search.roots, path_dir(script));
    add_usual_roots(&search, spec, dirs);
    add_if_there(&search, script);
    strvec_free(&search.roots);
}

void python_imports_of_code(const char *code, const struct spec *spec, const struct strvec *dirs,
                            struct strvec *files)
{
    struct import_search search = {.files = files};
    add_usual_roots(&search, spec, dirs);
    scan_code(&search, ".", code);
    strvec_free(&search.roots);
}

void python_imports_of_function(const struct spec *spec, const struct strvec *dirs,
                                struct strvec *files)
{
    const char *colon = strrchr(spec->python, ':');
    AUTO(str_free) char *where = str_ndup(spec->python, colon ? (size_t)(colon - spec->python) : 0);
    AUTO(str_free) char *code = str_printf("import %s", where);
    if (str_ends(where, ".py") || strchr(where, '/'))
        python_imports_of_script(where, spec, dirs, files);
    else
        python_imports_of_code(code, spec, dirs, files);
}
