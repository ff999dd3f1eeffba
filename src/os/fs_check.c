#include "os/fs_check.h"

#include <errno.h>
#include <mntent.h>
#include <unistd.h>

#include "os/fs_info.h"
#include "os/safe_path.h"

/* As they name their mounts. Their manuals say that appends rewrite the object or are missing, that
 * renames are not atomic, and that clients are not coordinated (s3fs 1.90, Mountpoint for S3). */
static const char *const object_stores[] = {"s3fs",   "mountpoint-s3", "gcsfuse", "blobfuse",
                                            "goofys", "geesefs",       "rclone"};

static bool is_beneath(const char *path, const char *mount)
{
    size_t length = strlen(mount);
    return str_starts(path, mount) && (length == 1 || !path[length] || path[length] == '/');
}

/* The program that has mounted an object store at this path, or NULL. Later mounts hide earlier. */
static const char *find_object_store(const char *existing)
{
    AUTO(str_free) char *path = realpath(existing, NULL);
    FILE *mounts = path ? setmntent("/proc/self/mounts", "re") : NULL;
    const char *found = NULL;
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        if (!is_beneath(path, mount->mnt_dir))
            continue;
        const char *program =
            str_equal(mount->mnt_type, "fuse") ? mount->mnt_fsname : mount->mnt_type;
        found = NULL;
        for (size_t i = 0; i < ARRAY_LEN(object_stores); i++)
            found = strstr(program, object_stores[i]) ? object_stores[i] : found;
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

/* Writes one byte, and closes the file, which is when such a mount may first complain. */
static bool write_byte(int dir, const char *name, int flags)
{
    int fd = safe_file(dir, name, O_WRONLY | flags, 0600);
    if (fd >= 0 && fd_write_all(fd, "x", 1))
        return close(fd) == 0;
    fd_close(&fd);
    return false;
}

/* What cannot be done in this empty folder, or NULL. errno says why, or is 0. */
static const char *find_lack(int dir)
{
    struct stat status;
    if (mkdirat(dir, "a", 0700) != 0 || !write_byte(dir, "a/file", O_CREAT | O_EXCL))
        return NULL; /* it is full or read-only, which the run itself will say */
    if (!write_byte(dir, "a/file", O_APPEND))
        return "append to a file";
    errno = 0;
    if (fstatat(dir, "a/file", &status, 0) != 0 || status.st_size != 2)
        return "append to a file";
    if (write_byte(dir, "a/file", O_CREAT | O_EXCL))
        return "create a file exclusively";
    if (!safe_rename(dir, "a/file", dir, "a/renamed"))
        return "rename a file";
    return safe_rename(dir, "a", dir, "b") ? NULL : "rename a directory";
}

static bool refuse(const char *dir, struct error *err)
{
    error_hint(err, "put the run directory on a disk or a network file system, with -d; the inputs "
                    "can stay here");
    return error_set(err, "the file system of '%s' cannot hold a run directory", dir);
}

bool fs_check(const char *dir, bool many_hosts, struct error *err)
{
    struct fs_info info;
    if (!fs_info_read(dir, &info) || info.is_local || info.shared)
        return true;
    AUTO(str_free) char *existing = fs_nearest_existing(dir);
    const char *store = many_hosts ? find_object_store(existing) : NULL;
    if (store) {
        error_note(err, "it is a mount by %s, on which two hosts could both claim one task", store);
        return refuse(dir, err);
    }
    AUTO(str_free)
    char *beside = path_join(existing, "snug-probe"), *folder = file_temp_name(beside);
    AUTO(fd_close)
    int fd = mkdir(folder, 0700) == 0 ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    const char *lack = fd < 0 ? NULL : find_lack(fd);
    int code = errno;
    safe_remove(AT_FDCWD, folder);
    if (!lack || code == ENOSPC || code == EDQUOT)
        return true;
    error_note(err, "it cannot %s%s%s", lack, code ? ": " : "", code ? strerror(code) : "");
    return refuse(dir, err);
}
