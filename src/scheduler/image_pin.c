#include "scheduler/image_pin.h"

#include "os/atomic_file.h"
#include "scheduler/scheduler.h"

enum { LINE_NAME, LINE_ID, LINE_SOURCE, LINE_COUNT };
enum { MAX_PIN_BYTES = 1 << 16 };

void image_pin_free(struct image_pin *pin)
{
    str_set(&pin->id, NULL);
}

bool image_pin_is_needed(const struct spec *spec)
{
    const struct scheduler_ops *scheduler = scheduler_find(spec->on);
    return spec->image && scheduler && scheduler->runs_images && !strstr(spec->image, "@sha256:") &&
           !str_starts(spec->image, "sha256:");
}

char *image_pin_path(const struct spec *spec)
{
    return str_printf("%s/.images/%s.pin", spec->dir, spec->name);
}

struct image_pin image_pin_read(const struct spec *spec)
{
    if (!image_pin_is_needed(spec))
        return (struct image_pin){0};
    AUTO(str_free) char *path = image_pin_path(spec), *folder = path_dir(path);
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    AUTO(error_clear) struct error ignored = {0};
    file_revalidate_dir(folder);
    if (file_read(path, &text, MAX_PIN_BYTES, &ignored))
        strvec_split(&lines, strbuf_text(&text), '\n');
    if (lines.count < LINE_COUNT || !str_equal(lines.items[LINE_NAME], spec->image))
        return (struct image_pin){0};
    return (struct image_pin){str_dup(lines.items[LINE_ID]),
                              str_equal(lines.items[LINE_SOURCE], "registry")};
}

bool image_pin_write(const struct spec *spec, const struct image_pin *pin, struct error *err)
{
    AUTO(str_free) char *path = image_pin_path(spec), *folder = path_dir(path);
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    if (!file_make_dirs(folder, err) || !atomic_file_open(&file, path, err))
        return false;
    fprintf(file.stream, "%s\n%s\n%s\n", spec->image, pin->id,
            pin->is_from_registry ? "registry" : "node");
    return atomic_file_commit(&file, err);
}
