#include "command/piece_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "host/scratch.h"
#include "os/file.h"

enum { BUFFER_BYTES = 1 << 18 };

struct piece_files {
    struct scratch *scratch;
    const char *dir;
    unsigned count;
    struct arena arena;
};

struct piece_files *piece_files_new(void)
{
    struct piece_files *files = xmalloc(sizeof *files);
    *files = (struct piece_files){.scratch = scratch_open()};
    return files;
}

void piece_files_free(struct piece_files *files)
{
    if (!files)
        return;
    scratch_close(files->scratch);
    arena_free(&files->arena);
    free(files);
}

const char *piece_files_dir(const struct piece_files *files)
{
    return files->dir;
}

static bool refuse_write(const struct piece_files *files, struct error *err)
{
    return error_set(
        err, "cannot write its piece in '%s': %s; choose another TMPDIR, or a smaller --chunk",
        scratch_base(files->scratch), strerror(errno));
}

static bool copy_piece(const struct piece_files *files, struct piece_reader *reader,
                       const struct task *task, int fd, struct error *err)
{
    AUTO(ptr_free) char *buffer = xmalloc(BUFFER_BYTES);
    ssize_t got = piece_reader_begin(reader, task->input, task->piece, err) ? 1 : -1;
    while (got > 0 && (got = piece_reader_read(reader, buffer, BUFFER_BYTES, err)) > 0)
        if (!fd_write_all(fd, buffer, (size_t)got))
            return refuse_write(files, err);
    if (!got)
        return true;
    AUTO(str_free) char *why = STEAL(err->what);
    return error_set(err, "cannot read its piece of '%s': %s", task->input, why);
}

/* Inputs in several directories may have one name, so such a piece gets a number in front. */
static char *choose_path(struct piece_files *files, const struct task *task)
{
    AUTO(str_free) char *name = piece_file_name(task->input, task->piece);
    char *path = path_join(files->dir, name);
    for (; access(path, F_OK) == 0; files->count++)
        str_set(&path, str_printf("%s/%u-%s", files->dir, files->count + 2, name));
    return path;
}

const struct task *piece_files_add(struct piece_files *files, struct piece_reader *reader,
                                   const struct task *task, struct error *err)
{
    if (!files->dir)
        files->dir = scratch_begin_attempt(files->scratch);
    AUTO(str_free) char *path = files->dir ? choose_path(files, task) : NULL;
    AUTO(fd_close) int fd = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (fd < 0 ? !refuse_write(files, err) : !copy_piece(files, reader, task, fd, err))
        return NULL;
    struct task *seen = memcpy(arena_alloc(&files->arena, sizeof *task), task, sizeof *task);
    seen->input = arena_dup(&files->arena, path);
    seen->piece = NULL;
    return seen;
}
