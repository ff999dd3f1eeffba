#include "store/env_key.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>
#include <xxhash.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"

#define KEY_NAME ".env-key"

static mode_t mode_in(int folder)
{
    struct stat st = {0};
    fstat(folder, &st);
    return 0600 | (st.st_mode & S_IWGRP ? S_IRGRP : 0) | (st.st_mode & S_IWOTH ? S_IROTH : 0);
}

/* Opens the key, after storing `fresh` unless another run has just stored one. */
static int open_new(int folder, const struct env_key *fresh)
{
    AUTO(strbuf_free) struct strbuf content = {0};
    strbuf_add(&content, fresh->bytes, sizeof fresh->bytes);
    if (!atomic_file_claim(folder, KEY_NAME, &content, 0600) && errno != EEXIST)
        return -1;
    return safe_file(folder, KEY_NAME, O_RDONLY, 0);
}

/* Replaces *key by the stored one. Where there is none it stays, and with `keeps` is stored. */
static bool load(struct rundir *rundir, bool keeps, struct env_key *key, struct error *err)
{
    if (!rundir_attach(rundir, keeps, err))
        return false;
    int folder = rundir_fd(rundir);
    AUTO(fd_close) int fd = folder < 0 ? -1 : safe_file(folder, KEY_NAME, O_RDONLY, 0);
    if (fd < 0 && (folder < 0 || errno == ENOENT)) {
        if (!keeps)
            return true;
        fd = open_new(folder, key);
    }
    errno = fd < 0 ? errno : ENODATA;
    if (fd < 0 || read(fd, key->bytes, sizeof key->bytes) != sizeof key->bytes) {
        rundir_error(err, "read", rundir_root(rundir), KEY_NAME);
        error_hint(err, "it tells whether --env values have changed. Have its owner let you read "
                        "it,\nor delete it and add --keep-results");
        return false;
    }
    if (keeps)
        fchmod(fd, mode_in(folder));
    return true;
}

bool env_key_read(struct rundir *rundir, struct env_key *key, struct error *err)
{
    if (getrandom(key->bytes, sizeof key->bytes, 0) != sizeof key->bytes)
        return error_errno(err, "cannot get random bytes");
    return load(rundir, false, key, err);
}

bool env_key_store(struct rundir *rundir, struct env_key *key, struct error *err)
{
    return load(rundir, true, key, err);
}

uint32_t env_key_digest(const struct env_key *key, const char *value)
{
    return XXH3_64bits_withSecret(value, strlen(value), key->bytes, sizeof key->bytes) >> 32;
}
