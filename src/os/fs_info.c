#include "os/fs_info.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/quota.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/show.h"
#include "os/file.h"

#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443 /* since Linux 5.14, and the same on every architecture */
#endif

/* A write can fail with a few blocks left, which the file system keeps for its own records. */
enum { MIN_BYTES = 256 * KIB, QUOTA_BLOCK_BYTES = 1024 };
/* Fewer free inodes count as none: a failed attempt gives back those of its own directories. */
enum { MIN_INODES = 16 };

enum { NETWORK_LAG_S = 65 }; /* NFS caches attributes for up to 60 s */

enum fs_class { FS_DISK, FS_MEMORY, FS_NETWORK, FS_OTHER };

static const struct {
    uint32_t magic;
    const char *type;
    enum fs_class class;
} kinds[] = {
    {0xef53, "ext4", FS_DISK},          {0x58465342, "XFS", FS_DISK},
    {0x9123683e, "Btrfs", FS_DISK},     {0x2fc12fc1, "ZFS", FS_DISK},
    {0xf2f52010, "F2FS", FS_DISK},      {0x794c7630, "overlayfs", FS_DISK},
    {0x4d44, "FAT", FS_DISK},           {0x2011bab0, "exFAT", FS_DISK},
    {0x65735546, "FUSE", FS_OTHER},     {0x01021994, "tmpfs", FS_MEMORY},
    {0x858458f6, "ramfs", FS_MEMORY},   {0x6969, "NFS", FS_NETWORK},
    {0x0bd00bd0, "Lustre", FS_NETWORK}, {0x47504653, "GPFS", FS_NETWORK},
    {0x19830326, "BeeGFS", FS_NETWORK}, {0x00c36400, "CephFS", FS_NETWORK},
    {0xaad7aaea, "PanFS", FS_NETWORK},  {0xff534d42, "SMB", FS_NETWORK},
    {0xfe534d42, "SMB", FS_NETWORK},    {0x01021997, "9p", FS_NETWORK},
};

char *fs_nearest_existing(const char *path)
{
    char *at = str_dup(path);
    while (access(at, F_OK) != 0 && !str_equal(at, ".") && !str_equal(at, "/"))
        str_set(&at, path_dir(at));
    return at;
}

static bool describe(const char *path, struct fs_info *info)
{
    struct statfs fs;
    if (statfs(path, &fs) != 0)
        return false;
    uint64_t blocks = geteuid() == 0 ? fs.f_bfree : fs.f_bavail;
    *info = (struct fs_info){
        .type = "unknown",
        .free_bytes = fs.f_blocks ? (int64_t)(blocks * fs.f_frsize) : -1,
        .free_inodes = fs.f_files ? (int64_t)fs.f_ffree : -1,
    };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (kinds[i].magic != (uint32_t)fs.f_type)
            continue;
        info->type = kinds[i].type;
        info->shared = kinds[i].class == FS_NETWORK;
        info->in_memory = kinds[i].class == FS_MEMORY;
        info->is_local = kinds[i].class == FS_DISK || info->in_memory;
        info->is_nfs = str_equal(info->type, "NFS");
    }
    return true;
}

bool fs_info_read(const char *path, struct fs_info *info)
{
    AUTO(str_free) char *existing = fs_nearest_existing(path);
    if (!describe(existing, info))
        return false;
    info->writable = access(existing, W_OK) == 0;
    return true;
}

double fs_lag_s(const char *dir)
{
    struct fs_info info;
    return dir && describe(dir, &info) && info.is_local ? 0 : NETWORK_LAG_S;
}

/* Whether a quota is used up. A soft limit binds once its grace has run out. */
static bool over_limit(uint64_t used, uint64_t hard, uint64_t soft, uint64_t grace_end)
{
    return (hard && used >= hard) ||
           (soft && used >= soft && grace_end && (uint64_t)time(NULL) >= grace_end);
}

static bool over_quota(int fd, int type, unsigned id)
{
    struct dqblk quota;
    if (syscall(SYS_quotactl_fd, fd, QCMD((unsigned)Q_GETQUOTA, type), id, &quota) != 0)
        return false;
    return over_limit((quota.dqb_curspace + MIN_BYTES) / QUOTA_BLOCK_BYTES, quota.dqb_bhardlimit,
                      quota.dqb_bsoftlimit, quota.dqb_btime) ||
           over_limit(quota.dqb_curinodes, quota.dqb_ihardlimit, quota.dqb_isoftlimit,
                      quota.dqb_itime);
}

enum shortage fs_shortage(const char *path)
{
    AUTO(str_free) char *existing = fs_nearest_existing(path);
    struct fs_info info;
    if (!describe(existing, &info))
        return SHORT_OF_NOTHING;
    if (info.free_bytes >= 0 && info.free_bytes < MIN_BYTES)
        return SHORT_OF_BYTES;
    if (info.free_inodes >= 0 && info.free_inodes < MIN_INODES)
        return SHORT_OF_INODES;
    AUTO(fd_close) int fd = info.shared ? -1 : open(existing, O_PATH | O_CLOEXEC);
    if (fd >= 0 && (over_quota(fd, USRQUOTA, geteuid()) || over_quota(fd, GRPQUOTA, getegid())))
        return SHORT_OF_QUOTA;
    return SHORT_OF_NOTHING;
}

static enum shortage shortage_of(int error, enum shortage no_space)
{
    if (error == EDQUOT)
        return SHORT_OF_QUOTA;
    return error == ENOSPC ? no_space : SHORT_OF_NOTHING;
}

enum shortage fs_probe(const char *dir)
{
    enum shortage counted = fs_shortage(dir);
    if (counted != SHORT_OF_NOTHING)
        return counted;
    AUTO(str_free) char *existing = fs_nearest_existing(dir);
    AUTO(str_free) char *beside = path_join(existing, "snug-probe");
    AUTO(str_free) char *path = file_temp_name(beside);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return shortage_of(errno, SHORT_OF_INODES);
    static const char block[4096];
    int error = fd_write_all(fd, block, sizeof block) && fdatasync(fd) == 0 ? 0 : errno;
    close(fd);
    unlink(path);
    return shortage_of(error, SHORT_OF_BYTES);
}

const char *fs_shortage_name(enum shortage shortage)
{
    static const char *const names[] = {"nothing", "bytes", "inodes", "quota"};
    return names[shortage];
}
