#include "os/fs_info.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/alloc.h"

enum {
    NETWORK_LAG_S = 65, /* NFS caches attributes for up to 60 s */
    XFS_MAGIC = 0x58465342,
    ZFS_MAGIC = 0x2fc12fc1,
};

double fs_lag_s(const char *dir)
{
    static const uint32_t local[] = {EXT4_SUPER_MAGIC,  XFS_MAGIC,   ZFS_MAGIC,
                                     BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
    struct statfs status;
    if (!dir || statfs(dir, &status) != 0)
        return NETWORK_LAG_S;
    for (size_t i = 0; i < ARRAY_LEN(local); i++)
        if ((uint32_t)status.f_type == local[i])
            return 0;
    return NETWORK_LAG_S;
}
