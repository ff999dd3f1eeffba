/* AMD's devices, from the files of the amdgpu and kfd drivers. */
#include "host/gpu_drivers.h"

#include <dirent.h>
#include <inttypes.h>

#include "os/file.h"
#include "os/proc.h"

enum { HEAP_PUBLIC = 1, HEAP_PRIVATE = 2 }; /* the two kinds of a device's own memory */

static int64_t read_number(const char *dir, const char *name)
{
    char text[PROC_TEXT_BYTES];
    int64_t value;
    return proc_read_in(dir, name, text) && str_to_int(str_trim(text), &value) ? value : -1;
}

/* The entries of `dir` that are `prefix` and a number, in the order of the numbers. */
static bool list_numbered(const char *dir, const char *prefix, struct strvec *paths)
{
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        int64_t number;
        if (str_starts(name, prefix) && str_to_int(name + strlen(prefix), &number))
            strvec_take(paths, path_join(dir, name));
        free(entries[i]);
    }
    if (count >= 0)
        free((void *)entries);
    return count >= 0;
}

static void read_users(const struct gpu_device *gpu, const struct strvec *processes,
                       struct gpu_reading *reading)
{
    AUTO(str_free) char *name = str_printf("vram_%" PRId64, gpu->kfd_id);
    for (size_t i = 0; i < processes->count; i++) {
        int64_t pid, bytes = read_number(processes->items[i], name);
        if (bytes > 0 && str_to_int(path_base(processes->items[i]), &pid))
            *ARRAY_PUSH(reading->users, reading->user_count) = (struct gpu_user){(int)pid, bytes};
    }
}

static void read_all(const struct gpu_list *gpus, struct gpu_reading *readings)
{
    AUTO(str_free) char *dir = path_join(gpus->state, "kfd/kfd/proc");
    AUTO(strvec_free) struct strvec processes = {0};
    bool listed = list_numbered(dir, "", &processes);
    for (size_t i = 0; i < gpus->count; i++) {
        const struct gpu_device *gpu = &gpus->items[i];
        int64_t used_bytes = gpu->sum_users ? -1 : read_number(gpu->dir, "mem_info_vram_used");
        if (used_bytes >= 0)
            readings[i].free_bytes = MAX(gpu->total_bytes - used_bytes, 0);
        readings[i].has_users = listed && gpu->kfd_id > 0;
        read_users(gpu, &processes, &readings[i]);
    }
}

static const struct gpu_driver driver = {
    .name = "sysfs", .is_amd = true, .period_s = 0.1, .read = read_all};

/* Adds a device. Its id is the `unique` number, or without one its position. */
static struct gpu_device *add_device(struct gpu_list *gpus, const char *dir, uint64_t unique)
{
    char text[PROC_TEXT_BYTES];
    int number = (int)gpus->count;
    AUTO(str_free)
    char *id = unique ? str_printf("GPU-%016" PRIx64, unique) : str_printf("%d", number);
    const char *name = proc_read_in(dir, "product_name", text) ? str_trim(text) : "";
    struct gpu_device *gpu = gpu_list_add(gpus, number, id, *name ? name : "AMD GPU");
    gpu->dir = str_dup(dir);
    return gpu;
}

static void add_whole_gpu(struct gpu_list *gpus, const char *dir, int64_t kfd_id)
{
    char text[PROC_TEXT_BYTES];
    int64_t total_bytes = read_number(dir, "mem_info_vram_total");
    if (total_bytes <= 0)
        return;
    proc_read_in(dir, "unique_id", text);
    struct gpu_device *gpu = add_device(gpus, dir, strtoull(text, NULL, 16));
    gpu->total_bytes = total_bytes;
    gpu->kfd_id = kfd_id;
}

static int64_t bank_bytes(const char *node)
{
    AUTO(str_free) char *dir = path_join(node, "mem_banks");
    AUTO(strvec_free) struct strvec banks = {0};
    list_numbered(dir, "", &banks);
    int64_t bytes = 0;
    for (size_t i = 0; i < banks.count; i++) {
        char text[PROC_TEXT_BYTES];
        proc_read_in(banks.items[i], "properties", text);
        int64_t heap = proc_field(text, "heap_type", 0);
        if (heap == HEAP_PUBLIC || heap == HEAP_PRIVATE)
            bytes += proc_field(text, "size_in_bytes", 0);
    }
    return bytes;
}

/* Adds the card or partition that a kfd node stands for. A processor has no render device, and
 * another job's node cannot be read. The first partition of an MI300 shows the whole card's size,
 * and the others, which are platform devices, none: only kfd's memory banks are right. */
static void add_node(struct gpu_list *gpus, const char *node, const char *drm)
{
    char text[PROC_TEXT_BYTES];
    proc_read_in(node, "properties", text);
    int64_t minor = proc_field(text, "drm_render_minor", 0);
    if (minor <= 0)
        return;
    AUTO(str_free) char *dir = str_printf("%s/renderD%" PRId64 "/device", drm, minor);
    int64_t own_bytes = bank_bytes(node), whole_bytes = read_number(dir, "mem_info_vram_total");
    int64_t kfd_id = read_number(node, "gpu_id");
    if (!own_bytes || (whole_bytes > 0 && own_bytes > whole_bytes / 4 * 3)) {
        add_whole_gpu(gpus, dir, kfd_id);
        return;
    }
    const char *unique = strstr(text, "\nunique_id ");
    struct gpu_device *gpu =
        add_device(gpus, dir, unique ? strtoull(strchr(unique, ' '), NULL, 10) : 0);
    gpu->total_bytes = own_bytes;
    gpu->kfd_id = kfd_id;
    gpu->sum_users = true;
}

/* Names by number the devices that share a UUID, as a card's partitions can. */
static void separate_twins(struct gpu_list *gpus)
{
    for (size_t i = 0; i < gpus->count; i++) {
        AUTO(str_free) char *id = str_dup(gpus->items[i].id);
        for (size_t k = i + 1; k < gpus->count; k++) {
            if (!str_equal(gpus->items[k].id, id))
                continue;
            str_set(&gpus->items[i].id, str_printf("%zu", i));
            str_set(&gpus->items[k].id, str_printf("%zu", k));
        }
    }
}

/* ROCm numbers the cards in the order of kfd's nodes. */
void gpu_amd_find(struct gpu_list *gpus, const char *class_dir)
{
    AUTO(str_free) char *drm = path_join(class_dir, "drm");
    AUTO(str_free) char *topology = path_join(class_dir, "kfd/kfd/topology/nodes");
    AUTO(strvec_free) struct strvec drm_dirs = {0}, nodes = {0};
    list_numbered(drm, "card", &drm_dirs);
    list_numbered(topology, "", &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        add_node(gpus, nodes.items[i], drm);
    for (size_t i = 0; !nodes.count && i < drm_dirs.count; i++) {
        AUTO(str_free) char *dir = path_join(drm_dirs.items[i], "device");
        add_whole_gpu(gpus, dir, 0);
    }
    separate_twins(gpus);
    if (gpus->count) {
        gpus->driver = &driver;
        gpus->state = str_dup(class_dir);
    }
}
