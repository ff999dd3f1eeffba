#include "os/mapping.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_whole(struct mapping *mapping, int fd, size_t size)
{
    AUTO(str_free) char *text = xcalloc(size + 1, 1);
    size_t length = 0;
    for (ssize_t got = 1; got && length < size; length += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(pread(fd, text + length, size - length, (off_t)length))) < 0)
            return false;
    *mapping = (struct mapping){.text = STEAL(text), .length = length};
    return true;
}

/* The file is laid over zeros that are one byte longer, which gives the NUL. */
static bool map_whole(struct mapping *mapping, int fd, size_t size)
{
    char *zeros = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return false;
    *mapping = (struct mapping){.text = zeros, .length = size, .is_mapped = true};
    if (mmap(zeros, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED)
        return true;
    int code = errno;
    mapping_close(mapping);
    errno = code;
    return false;
}

bool mapping_open(struct mapping *mapping, int fd, size_t limit_bytes)
{
    struct stat st;
    if (fstat(fd, &st) != 0)
        return false;
    if ((uint64_t)st.st_size > limit_bytes) {
        errno = EFBIG;
        return false;
    }
    return (st.st_size < MAPPING_MIN_BYTES ? read_whole : map_whole)(mapping, fd,
                                                                     (size_t)st.st_size);
}

void mapping_release(struct mapping *mapping, const char *position)
{
    size_t bytes = (size_t)(position - mapping->text) / MAPPING_MIN_BYTES * MAPPING_MIN_BYTES;
    if (!mapping->is_mapped || bytes <= mapping->released_bytes)
        return;
    madvise((char *)mapping->text + mapping->released_bytes, bytes - mapping->released_bytes,
            MADV_DONTNEED);
    mapping->released_bytes = bytes;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->is_mapped)
        munmap((char *)mapping->text, mapping->length + 1);
    else
        free((char *)mapping->text);
    *mapping = (struct mapping){0};
}
