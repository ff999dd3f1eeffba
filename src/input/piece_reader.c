#include "input/piece_reader.h"

#include <errno.h>
#include <unistd.h>

#include "input/piece_hash.h"
#include "input/unpack.h"

struct piece_reader {
    char *spool_dir;

    char *input;
    struct unpacker *file; /* the input, or NULL */
    int64_t file_offset;
    struct strbuf header;

    const struct piece *piece;
    char *spool_path;
    struct unpacker *spooled; /* the piece's own file, or NULL */
    int64_t done_bytes;
    XXH3_state_t *hash;
};

struct piece_reader *piece_reader_new(const char *spool_dir)
{
    struct piece_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct piece_reader){str_dup(spool_dir), .hash = piece_hash_new()};
    return reader;
}

void piece_reader_free(struct piece_reader **variable)
{
    struct piece_reader *reader = STEAL(*variable);
    if (!reader)
        return;
    unpacker_close(&reader->file);
    unpacker_close(&reader->spooled);
    strbuf_free(&reader->header);
    XXH3_freeState(reader->hash);
    free(reader->spool_dir);
    free(reader->spool_path);
    free(reader->input);
    free(reader);
}

static bool refuse_changed(struct error *err)
{
    error_write_what(err, "it has changed since it was cut");
    err->code = ESTALE;
    return false;
}

static bool open_input(struct piece_reader *reader, const char *input, struct error *err)
{
    size_t header_bytes = (size_t)reader->piece->header_bytes;
    unpacker_close(&reader->file);
    str_set(&reader->input, str_dup(input));
    if (!(reader->file = unpacker_open(input, err)))
        return false;
    strbuf_reserve(&reader->header, header_bytes);
    ssize_t got = unpacker_read(reader->file, reader->header.data, header_bytes, err);
    reader->file_offset = got;
    return got >= 0 && ((size_t)got == header_bytes || refuse_changed(err));
}

bool piece_reader_begin(struct piece_reader *reader, const char *input, const struct piece *piece,
                        struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    reader->piece = piece;
    reader->done_bytes = 0;
    XXH3_64bits_reset(reader->hash);
    unpacker_close(&reader->spooled);
    str_set(&reader->spool_path, piece_path_in_spool(reader->spool_dir, piece->hash));
    if (piece->is_packed && (reader->spooled = unpacker_open(reader->spool_path, &ignored)))
        return true;
    bool goes_on =
        reader->file && str_equal(reader->input, input) && reader->file_offset <= piece->offset;
    if ((!goes_on && !open_input(reader, input, err)) ||
        !unpacker_skip(reader->file, piece->offset - reader->file_offset, err)) {
        unpacker_close(&reader->file);
        return false;
    }
    reader->file_offset = piece->offset;
    return true;
}

static ssize_t read_next(struct piece_reader *reader, char *buffer, size_t size, struct error *err)
{
    if (reader->spooled)
        return unpacker_read(reader->spooled, buffer, size, err);
    if (reader->done_bytes < reader->piece->header_bytes) {
        size = MIN(size, (size_t)(reader->piece->header_bytes - reader->done_bytes));
        memcpy(buffer, reader->header.data + reader->done_bytes, size);
        return (ssize_t)size;
    }
    ssize_t got = unpacker_read(reader->file, buffer, size, err);
    reader->file_offset += got;
    return got;
}

ssize_t piece_reader_read(struct piece_reader *reader, char *buffer, size_t size, struct error *err)
{
    size_t left = (size_t)(piece_bytes(reader->piece) - reader->done_bytes);
    ssize_t got = left ? read_next(reader, buffer, MIN(size, left), err) : 0;
    if (got > 0) {
        XXH3_64bits_update(reader->hash, buffer, (size_t)got);
        reader->done_bytes += got;
        return got;
    }
    if (!got && piece_hash_take(reader->hash) == reader->piece->hash)
        return 0;
    if (!got || reader->spooled)
        refuse_changed(err);
    if (reader->spooled) {
        unlink(reader->spool_path);
        error_write_what(err, "the temporary copy '%s' was damaged", reader->spool_path);
    }
    unpacker_close(&reader->file);
    return -1;
}
