#include "input/unpack.h"

#include <bzlib.h>
#include <errno.h>
#include <fcntl.h>
#include <lzma.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/show.h"
#include "os/file.h"

enum {
    INPUT_BYTES = 1 << 16,
    MAGIC_BYTES = 16, /* no more is read to find the format, since the rest may be skipped */
    MAX_STEP_BYTES = 1 << 30, /* zlib and libbz2 count in 32 bits */
    MAX_WINDOW_LOG = 28,      /* xz -9 needs 2^26 bytes, and zstd --long 2^27 */
};

/* Bytes still to be taken, or room still to be filled. */
struct span {
    char *at;
    size_t left;
};

enum unpack_step { GOES_ON, STREAM_ENDED, DAMAGED, WINDOW_TOO_LARGE };

union decoder {
    z_stream gzip;
    bz_stream bzip2;
    lzma_stream xz;
    ZSTD_DStream *zstd;
};

/* A library's three calls. `begin` takes a zeroed decoder, and fails only for lack of memory. */
struct decompressor {
    bool (*begin)(union decoder *decoder);
    enum unpack_step (*step)(union decoder *decoder, struct span *in, struct span *out);
    void (*end)(union decoder *decoder);
};

struct format {
    const char *name;
    const char *magic;                /* '?' is any byte */
    const struct decompressor *codec; /* NULL if it is not read */
};

struct unpacker {
    int fd;
    const struct format *format; /* NULL for a plain file */
    union decoder decoder;
    bool in_stream; /* the decoder has begun, and has not met its stream's end */
    struct span in;
    char input[INPUT_BYTES];
};

static void advance(struct span *span, size_t length)
{
    span->at += length;
    span->left -= length;
}

static bool gzip_begin(union decoder *decoder)
{
    return inflateInit2(&decoder->gzip, 16 + MAX_WBITS) == Z_OK;
}

static enum unpack_step gzip_step(union decoder *decoder, struct span *in, struct span *out)
{
    z_stream *z = &decoder->gzip;
    z->next_in = (Bytef *)in->at, z->avail_in = (uInt)in->left;
    z->next_out = (Bytef *)out->at, z->avail_out = (uInt)out->left;
    int code = inflate(z, Z_NO_FLUSH);
    advance(in, in->left - z->avail_in);
    advance(out, out->left - z->avail_out);
    return code == Z_STREAM_END                  ? STREAM_ENDED
           : code == Z_OK || code == Z_BUF_ERROR ? GOES_ON
                                                 : DAMAGED;
}

static void gzip_end(union decoder *decoder)
{
    inflateEnd(&decoder->gzip);
}

static bool bzip2_begin(union decoder *decoder)
{
    return BZ2_bzDecompressInit(&decoder->bzip2, 0, 0) == BZ_OK;
}

static enum unpack_step bzip2_step(union decoder *decoder, struct span *in, struct span *out)
{
    bz_stream *z = &decoder->bzip2;
    z->next_in = in->at, z->avail_in = (unsigned)in->left;
    z->next_out = out->at, z->avail_out = (unsigned)out->left;
    int code = BZ2_bzDecompress(z);
    advance(in, in->left - z->avail_in);
    advance(out, out->left - z->avail_out);
    return code == BZ_STREAM_END ? STREAM_ENDED : code == BZ_OK ? GOES_ON : DAMAGED;
}

static void bzip2_end(union decoder *decoder)
{
    BZ2_bzDecompressEnd(&decoder->bzip2);
}

static bool xz_begin(union decoder *decoder)
{
    return lzma_stream_decoder(&decoder->xz, 1 << MAX_WINDOW_LOG, 0) == LZMA_OK;
}

static enum unpack_step xz_step(union decoder *decoder, struct span *in, struct span *out)
{
    lzma_stream *z = &decoder->xz;
    z->next_in = (uint8_t *)in->at, z->avail_in = in->left;
    z->next_out = (uint8_t *)out->at, z->avail_out = out->left;
    lzma_ret code = lzma_code(z, LZMA_RUN);
    advance(in, in->left - z->avail_in);
    advance(out, out->left - z->avail_out);
    if (code == LZMA_MEMLIMIT_ERROR)
        return WINDOW_TOO_LARGE;
    return code == LZMA_STREAM_END                     ? STREAM_ENDED
           : code == LZMA_OK || code == LZMA_BUF_ERROR ? GOES_ON
                                                       : DAMAGED;
}

static void xz_end(union decoder *decoder)
{
    lzma_end(&decoder->xz);
}

static bool zstd_begin(union decoder *decoder)
{
    decoder->zstd = ZSTD_createDStream();
    return decoder->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax,
                                                                 MAX_WINDOW_LOG));
}

static enum unpack_step zstd_step(union decoder *decoder, struct span *in, struct span *out)
{
    ZSTD_inBuffer from = {in->at, in->left, 0};
    ZSTD_outBuffer to = {out->at, out->left, 0};
    size_t code = ZSTD_decompressStream(decoder->zstd, &to, &from);
    advance(in, from.pos);
    advance(out, to.pos);
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge)
        return WINDOW_TOO_LARGE;
    return ZSTD_isError(code) ? DAMAGED : code ? GOES_ON : STREAM_ENDED;
}

static void zstd_end(union decoder *decoder)
{
    ZSTD_freeDStream(decoder->zstd);
}

static const struct decompressor gzip = {gzip_begin, gzip_step, gzip_end};
static const struct decompressor bzip2 = {bzip2_begin, bzip2_step, bzip2_end};
static const struct decompressor xz = {xz_begin, xz_step, xz_end};
static const struct decompressor zstd = {zstd_begin, zstd_step, zstd_end};

static const struct format formats[] = {
    {"gzip", "\x1f\x8b", &gzip},
    {"bzip2", "BZh?1AY&SY", &bzip2},
    {"bzip2", "BZh?\x17rE8P\x90", &bzip2}, /* of an empty file */
    {"xz", "\xfd\x37zXZ", &xz},
    {"zstd", "\x28\xb5\x2f\xfd", &zstd},
    {"zstd", "?\x2a\x4d\x18", &zstd}, /* a frame to skip, with which pzstd begins */
    {"lz4", "\x04\x22\x4d\x18", NULL},
    {"zip", "PK\x03\x04", NULL},
};

static const struct format *find_format(const char *start, size_t length)
{
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        const char *magic = formats[i].magic;
        size_t at = 0;
        while (at < length && magic[at] && (magic[at] == start[at] || magic[at] == '?'))
            at++;
        if (!magic[at])
            return &formats[i];
    }
    return NULL;
}

const char *unpack_format_name(const char *start, size_t length)
{
    const struct format *format = find_format(start, length);
    return format ? format->name : NULL;
}

/* Fills `out`, unless the file ends first. */
static bool read_stored(int fd, struct span *out, struct error *err)
{
    for (ssize_t got = 0; out->left && (got = read(fd, out->at, out->left));) {
        if (got > 0)
            advance(out, (size_t)got);
        else if (errno != EINTR)
            return error_set(err, "%s", strerror(errno));
    }
    return true;
}

/* Leaves no input only at the end of the file. */
static bool refill(struct unpacker *u, struct error *err)
{
    if (u->in.left)
        return true;
    struct span room = {u->input, sizeof u->input};
    bool is_read = read_stored(u->fd, &room, err);
    u->in = (struct span){u->input, sizeof u->input - room.left};
    return is_read;
}

struct unpacker *unpacker_open(const char *path, struct error *err)
{
    AUTO(unpacker_close) struct unpacker *u = xcalloc(1, sizeof *u);
    u->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (u->fd < 0) {
        error_write_what(err, "%s", strerror(errno));
        return NULL;
    }
    struct span start = {u->input, MAGIC_BYTES};
    if (!read_stored(u->fd, &start, err))
        return NULL;
    u->in = (struct span){u->input, MAGIC_BYTES - start.left};
    u->format = find_format(u->in.at, u->in.left);
    if (!u->format || u->format->codec)
        return STEAL(u);
    error_write_what(err, "it is compressed with %s, and only gzip, bzip2, xz and zstd are read",
                     u->format->name);
    return NULL;
}

static void end_stream(struct unpacker *u)
{
    if (u->in_stream)
        u->format->codec->end(&u->decoder);
    u->in_stream = false;
}

/* Zeros may pad a stream: xz allows them, and tapes add them. Begins none at the file's end. */
static bool begin_stream(struct unpacker *u, struct error *err)
{
    for (;; advance(&u->in, 1)) {
        if (!refill(u, err))
            return false;
        if (!u->in.left)
            return true;
        if (*u->in.at)
            break;
    }
    memset(&u->decoder, 0, sizeof u->decoder);
    if (!u->format->codec->begin(&u->decoder))
        abort();
    u->in_stream = true;
    return true;
}

static bool step(struct unpacker *u, struct span *out, struct error *err)
{
    if (!refill(u, err))
        return false;
    size_t had = u->in.left, room = out->left;
    enum unpack_step outcome = u->format->codec->step(&u->decoder, &u->in, out);
    if (outcome == STREAM_ENDED)
        end_stream(u);
    else if (outcome == DAMAGED)
        return error_set(err, "its %s data is damaged", u->format->name);
    else if (outcome == WINDOW_TOO_LARGE)
        return error_set(err, "its %s data needs more than the limit of %s of memory to unpack",
                         u->format->name, show_bytes(1 << MAX_WINDOW_LOG).text);
    else if (!had && out->left == room)
        return error_set(err, "its %s data is cut short", u->format->name);
    return true;
}

static bool read_packed(struct unpacker *u, struct span *out, struct error *err)
{
    while (out->left) {
        if (!u->in_stream && !begin_stream(u, err))
            return false;
        if (!u->in_stream)
            break;
        if (!step(u, out, err))
            return false;
    }
    return true;
}

static bool read_plain(struct unpacker *u, struct span *out, struct error *err)
{
    size_t held = MIN(u->in.left, out->left);
    memcpy(out->at, u->in.at, held);
    advance(&u->in, held);
    advance(out, held);
    return read_stored(u->fd, out, err);
}

ssize_t unpacker_read(struct unpacker *unpacker, char *buffer, size_t size, struct error *err)
{
    struct span out = {buffer, MIN(size, MAX_STEP_BYTES)};
    if (!(unpacker->format ? read_packed : read_plain)(unpacker, &out, err))
        return -1;
    return out.at - buffer;
}

bool unpacker_is_packed(const struct unpacker *unpacker)
{
    return unpacker->format != NULL;
}

bool unpacker_skip(struct unpacker *unpacker, int64_t length, struct error *err)
{
    if (!unpacker->format) {
        size_t held = (size_t)MIN((int64_t)unpacker->in.left, length);
        advance(&unpacker->in, held);
        return lseek(unpacker->fd, length - (int64_t)held, SEEK_CUR) >= 0 ||
               error_set(err, "%s", strerror(errno));
    }
    AUTO(ptr_free) char *buffer = xmalloc(INPUT_BYTES);
    ssize_t got = 0;
    while (length && (got = unpacker_read(unpacker, buffer, MIN(length, INPUT_BYTES), err)) > 0)
        length -= got;
    return got >= 0;
}

void unpacker_close(struct unpacker **unpacker)
{
    struct unpacker *u = STEAL(*unpacker);
    if (!u)
        return;
    end_stream(u);
    fd_close(&u->fd);
    free(u);
}
