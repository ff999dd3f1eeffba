#include "learn/samples_file.h"

#include <fcntl.h>

#include "base/emit.h"
#include "base/json.h"
#include "os/atomic_file.h"
#include "os/file.h"

enum { MAX_FILE_BYTES = 1 << 20 };

static char *samples_path(const struct ledger *ledger)
{
    return str_printf("%s/%s/learned", ledger_dir(ledger), ledger_name(ledger));
}

bool samples_save(const struct ledger *ledger, const struct samples *samples, struct error *err)
{
    AUTO(strbuf_free) struct strbuf out = {0};
    emit_object(&out, NULL);
    emit_string(&out, "feature", samples->feature);
    emit_bool(&out, "auto", samples->is_auto);
    emit_list(&out, "examples");
    for (size_t i = 0; i < samples->count; i++) {
        const struct example *example = &samples->examples[i];
        emit_list(&out, NULL);
        emit_double(&out, NULL, example->x, 9);
        emit_double(&out, NULL, example->need_bytes, 0);
        emit_double(&out, NULL, example->seconds, 4);
        emit_double(&out, NULL, example->request_bytes, 0);
        emit_list_end(&out);
    }
    emit_list_end(&out);
    emit_object_end(&out);
    AUTO(str_free) char *path = samples_path(ledger);
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!atomic_file_open(&output, path, err))
        return false;
    fprintf(output.stream, "%s\n", out.data);
    return atomic_file_commit(&output, err);
}

static bool is_amount(double value, double least)
{
    return value >= least && value < 1e18;
}

void samples_load(const struct ledger *ledger, struct samples *samples)
{
    AUTO(str_free) char *path = samples_path(ledger);
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(json_free) struct json *root = NULL;
    if (fd < 0 || !fd_read_all(fd, &text, MAX_FILE_BYTES) ||
        !json_parse(strbuf_text(&text), text.length, &root, &ignored))
        return;
    samples->feature = json_dup_bytes(json_get(root, "feature"));
    samples->is_auto = json_is_true(json_get(root, "auto"));
    const struct json *examples = json_get(root, "examples");
    for (size_t i = 0; i < json_count(examples); i++) {
        const struct json *row = json_at(examples, i);
        struct example e = {json_double(json_at(row, 0), EXAMPLE_NO_X),
                            json_double(json_at(row, 1), -1), json_double(json_at(row, 2), -1),
                            json_double(json_at(row, 3), -1)};
        if (is_amount(e.x, EXAMPLE_NO_X) && is_amount(e.need_bytes, 1) &&
            is_amount(e.seconds, 1e-4) && is_amount(e.request_bytes, 0))
            *ARRAY_PUSH(samples->examples, samples->count) = e;
    }
}
