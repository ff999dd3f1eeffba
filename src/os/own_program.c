#include "os/own_program.h"

#include <errno.h>
#include <iconv.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"

enum { MAX_COMMAND_LINE_BYTES = 1 << 24 };

/* Parts of glibc that snug does not link, but NVML or kubectl do. An image's own copies would not
 * work with our libc. */
static const char *const glibc_parts[] = {"libpthread.so.0", "libdl.so.2", "librt.so.1",
                                          "libm.so.6", "libresolv.so.2"};

/* The encodings that base/decode.c reads. glibc loads a module for each, by a table such as this.
 */
static const char *const encodings[] = {"UTF-16LE", "WINDOWS-1252"};
static const char converters[] = "module UTF-16LE// INTERNAL UTF-16 1\n"
                                 "module UTF-16BE// INTERNAL UTF-16 1\n"
                                 "alias WINDOWS-1252// CP1252//\n"
                                 "module CP1252// INTERNAL CP1252 1\n";

/* The first object is the program itself. */
static int find_interpreter(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_INTERP)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers */
            *(const char **)found = (char *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return 1;
}

const char *own_program_loader(void)
{
    const char *path = NULL;
    dl_iterate_phdr(find_interpreter, (void *)&path);
    return path ? path_base(path) : NULL;
}

/* The kernel names no interpreter's address where the loader is itself the program. */
static bool is_run_by_loader(void)
{
    return getauxval(AT_BASE) == 0 && own_program_loader();
}

const char *own_program_path(void)
{
    return is_run_by_loader() ? program_invocation_name : "/proc/self/exe";
}

void own_program_add_words(struct strvec *argv, const char *name)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    AUTO(error_clear) struct error ignored = {0};
    strvec_push(argv, name);
    if (!is_run_by_loader() ||
        !file_read("/proc/self/cmdline", &line, MAX_COMMAND_LINE_BYTES, &ignored))
        return;
    const char *word = strbuf_text(&line), *end = word + line.length;
    while (!str_equal(word, program_invocation_name) && (word += strlen(word) + 1) < end)
        strvec_push(argv, word);
}

char *own_program_library_folder(const char *program)
{
    return str_printf("%s.libs", program);
}

/* glibc reads the variable once, at the first conversion. Tasks have another glibc, and must not
 * get it. */
void own_program_find_converters(void)
{
    if (!is_run_by_loader())
        return;
    AUTO(str_free) char *folder = own_program_library_folder(own_program_path());
    AUTO(str_free) char *before = str_dup(getenv("GCONV_PATH"));
    setenv("GCONV_PATH", folder, 1);
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    if (before)
        setenv("GCONV_PATH", before, 1);
    else
        unsetenv("GCONV_PATH");
}

static bool copy_file(const char *path, int folder, const char *name)
{
    AUTO(atomic_file_discard) struct atomic_file copy = {0};
    AUTO(fd_close) int from = open(path, O_RDONLY | O_CLOEXEC);
    return from >= 0 && atomic_file_open_at(&copy, folder, 0700) && fd_copy_all(from, copy.fd) &&
           atomic_file_commit_at(&copy, name);
}

/* A GPU's library must be that of the node's own driver. */
static int list_library(struct dl_phdr_info *object, size_t size, void *paths)
{
    (void)size;
    const char *path = object->dlpi_name;
    if (!strchr(path, '/') || str_starts(path_base(path), "libnvidia"))
        return 0;
    pairs_set(paths, path_base(path), path);
    AUTO(str_free) char *dir = path_dir(path);
    for (size_t i = 0; str_equal(path_base(path), "libc.so.6") && i < ARRAY_LEN(glibc_parts); i++) {
        AUTO(str_free) char *part = path_join(dir, glibc_parts[i]);
        if (access(part, R_OK) == 0)
            pairs_set(paths, glibc_parts[i], part);
    }
    return 0;
}

static void list_libraries(struct pairs *paths)
{
    iconv_t loaded[ARRAY_LEN(encodings)];
    for (size_t i = 0; i < ARRAY_LEN(encodings); i++)
        loaded[i] = iconv_open("UTF-8", encodings[i]);
    dl_iterate_phdr(list_library, paths);
    for (size_t i = 0; i < ARRAY_LEN(encodings); i++)
        if ((intptr_t)loaded[i] != -1)
            iconv_close(loaded[i]);
}

static bool write_converters(int folder)
{
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    return atomic_file_open_at(&file, folder, 0600) &&
           fd_write_all(file.fd, converters, strlen(converters)) &&
           atomic_file_commit_at(&file, "gconv-modules");
}

static bool fill_folder(const char *folder, struct error *err)
{
    AUTO(pairs_free) struct pairs paths = {0};
    AUTO(fd_close)
    int fd = mkdir(folder, 0700) == 0 ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return error_errno(err, "cannot create '%s'", folder);
    list_libraries(&paths);
    for (size_t i = 0; i < paths.count; i++)
        if (!copy_file(paths.items[i].value, fd, paths.items[i].name))
            return error_errno(err, "cannot copy '%s' to '%s'", paths.items[i].value, folder);
    return write_converters(fd) || error_errno(err, "cannot write in '%s'", folder);
}

bool own_program_copy_libraries(const char *folder, struct error *err)
{
    if (safe_has(AT_FDCWD, folder))
        return true;
    AUTO(str_free) char *temp = file_temp_name(folder);
    bool made = fill_folder(temp, err) &&
                (safe_rename(AT_FDCWD, temp, AT_FDCWD, folder) || safe_has(AT_FDCWD, folder) ||
                 error_errno(err, "cannot create '%s'", folder));
    safe_remove(AT_FDCWD, temp);
    return made;
}

bool own_program_copy_helper(const char *path, const char *folder, const char *name,
                             struct error *err)
{
    AUTO(fd_close) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && (safe_has(fd, name) || copy_file(path, fd, name))) ||
           error_errno(err, "cannot copy '%s' to '%s'", path, folder);
}

enum linkage own_program_linkage_of(const char *path)
{
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) head;
    ElfW(Phdr) segment;
    if (fd < 0 || read(fd, &head, sizeof head) != sizeof head ||
        memcmp(head.e_ident, ELFMAG, SELFMAG) != 0)
        return LINKAGE_NOT_BINARY;
    for (size_t i = 0; i < head.e_phnum; i++)
        if (pread(fd, &segment, sizeof segment, (off_t)(head.e_phoff + i * sizeof segment)) ==
                sizeof segment &&
            segment.p_type == PT_INTERP)
            return LINKAGE_DYNAMIC;
    return LINKAGE_STATIC;
}
