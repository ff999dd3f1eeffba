#include "agent/output.h"

#include <errno.h>

#include "command/verify.h"
#include "input/result.h"
#include "os/file.h"

struct output {
    const struct binding *binding;
    struct strbuf texts[STREAM_COUNT];
    bool in_file[STREAM_COUNT];
    char *analysis_errors;
};

static void keep(struct output *output, enum stream_kind which, const struct capture *from)
{
    if (from->length)
        strbuf_add(&output->texts[which], from->bytes, from->length);
    output->in_file[which] = from->in_file;
}

struct output *output_new(const struct binding *binding, const struct pool_event *ended)
{
    struct output *output = xcalloc(1, sizeof *output);
    output->binding = binding;
    keep(output, STREAM_STDOUT, &ended->out);
    keep(output, STREAM_STDERR, &ended->err);
    return output;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    for (int i = 0; i < STREAM_COUNT; i++)
        strbuf_free(&output->texts[i]);
    free(output->analysis_errors);
    free(output);
}

struct strbuf *output_text(struct output *output, enum stream_kind which)
{
    return &output->texts[which];
}

bool output_is_in_file(const struct output *output, enum stream_kind which)
{
    return output->in_file[which];
}

/* Makes the file that --collect names the attempt's result. A large one never enters memory. */
static bool take_result_file(struct output *output, struct error *err)
{
    const struct binding *binding = output->binding;
    struct command_values values = binding_values(binding);
    struct strbuf *text = &output->texts[STREAM_RESULT];
    int64_t size_bytes = 0;
    strbuf_resize(text, 0);
    output->in_file[STREAM_RESULT] = false;
    AUTO(fd_close)
    int fd = verify_open_result(binding->def->command, &values.template, &size_bytes, err);
    if (fd < 0)
        return false;
    if (size_bytes > RESULT_MAX_BYTES)
        return result_too_large(err);
    if (size_bytes <= POOL_INLINE_BYTES)
        return fd_read_all(fd, text, RESULT_MAX_BYTES) ||
               error_errno(err, "--collect: cannot read the result");
    output->in_file[STREAM_RESULT] = outputs_copy_stream(&binding->place, STREAM_RESULT, fd, err);
    return output->in_file[STREAM_RESULT];
}

bool output_collect(struct output *output, struct error *err)
{
    const struct spec *spec = output->binding->def->spec;
    str_set(&output->analysis_errors, NULL);
    if (spec->collect_file && !take_result_file(output, err))
        return false;
    bool has_own = spec->collect_file || output->texts[STREAM_RESULT].length;
    enum stream_kind which = has_own ? STREAM_RESULT : STREAM_STDOUT;
    const struct strbuf *held = &output->texts[which];
    AUTO(mapping_close) struct mapping file = {0};
    if (output->in_file[which] &&
        !outputs_map_stream(&output->binding->place, which, RESULT_MAX_BYTES, &file, err))
        return err->code == EFBIG && result_too_large(err);
    return result_check(spec->collect, spec->collect_columns,
                        command_text(output->binding->def->command),
                        file.text ? file.text : strbuf_text(held),
                        file.text ? file.length : held->length, &output->analysis_errors, err);
}

bool output_has_files(const struct output *output)
{
    bool has = output->binding->out != NULL;
    for (int i = 0; i < STREAM_COUNT; i++)
        has |= output->in_file[i] || output->texts[i].length > POOL_INLINE_BYTES;
    return has;
}

bool output_store(struct output *output, struct error *err)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct strbuf *text = &output->texts[i];
        if (output->in_file[i] || text->length <= POOL_INLINE_BYTES)
            continue;
        if (!outputs_write_stream(&output->binding->place, i, text->data, text->length, err)) {
            strbuf_resize(text, 0);
            return false;
        }
        output->in_file[i] = true;
    }
    return true;
}

void output_fill(const struct output *output, struct end *end)
{
    end->notes.analysis_errors = output->analysis_errors;
    for (int i = 0; i < STREAM_COUNT; i++)
        end->streams[i] =
            (struct stream){output->texts[i].data, output->texts[i].length, output->in_file[i]};
}
