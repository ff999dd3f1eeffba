/* AMD's devices, from the files of the amdgpu and kfd drivers. */
#include "host/gpu_drivers.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

#include "os/file.h"
#include "os/proc.h"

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
        int64_t used_bytes = read_number(gpu->dir, "mem_info_vram_used");
        if (used_bytes >= 0)
            readings[i].free_bytes = MAX(gpu->total_bytes - used_bytes, 0);
        readings[i].has_users = listed && gpu->kfd_id > 0;
        read_users(gpu, &processes, &readings[i]);
    }
}

static const struct gpu_driver driver = {
    .name = "sysfs", .is_amd = true, .period_s = 0.1, .read = read_all};

static void add_card(struct gpu_list *gpus, const char *card, int64_t kfd_id)
{
    AUTO(str_free) char *dir = path_join(card, "device");
    int64_t total_bytes = read_number(dir, "mem_info_vram_total");
    if (total_bytes <= 0)
        return;
    char text[PROC_TEXT_BYTES];
    int number = (int)gpus->count;
    unsigned long long unique = proc_read_in(dir, "unique_id", text) ? strtoull(text, NULL, 16) : 0;
    AUTO(str_free) char *id = unique ? str_printf("GPU-%016llx", unique) : str_printf("%d", number);
    const char *name = proc_read_in(dir, "product_name", text) ? str_trim(text) : "";
    struct gpu_device *gpu = gpu_list_add(gpus, number, id, *name ? name : "AMD GPU");
    gpu->total_bytes = total_bytes;
    gpu->kfd_id = kfd_id;
    gpu->dir = STEAL(dir);
}

/* A node that is a processor has no card, and one that belongs to another job cannot be read. */
static void add_node(struct gpu_list *gpus, const char *node, const struct strvec *cards)
{
    char text[PROC_TEXT_BYTES];
    proc_read_in(node, "properties", text);
    int64_t minor = proc_field(text, "drm_render_minor", 0);
    for (size_t i = 0; minor > 0 && i < cards->count; i++) {
        AUTO(str_free)
        char *render = str_printf("%s/device/drm/renderD%" PRId64, cards->items[i], minor);
        if (access(render, F_OK) == 0)
            add_card(gpus, cards->items[i], read_number(node, "gpu_id"));
    }
}

/* ROCm numbers the cards in the order of kfd's nodes. */
void gpu_amd_find(struct gpu_list *gpus, const char *class_dir)
{
    AUTO(str_free) char *drm = path_join(class_dir, "drm");
    AUTO(str_free) char *topology = path_join(class_dir, "kfd/kfd/topology/nodes");
    AUTO(strvec_free) struct strvec cards = {0}, nodes = {0};
    list_numbered(drm, "card", &cards);
    list_numbered(topology, "", &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        add_node(gpus, nodes.items[i], &cards);
    for (size_t i = 0; !nodes.count && i < cards.count; i++)
        add_card(gpus, cards.items[i], 0);
    if (gpus->count) {
        gpus->driver = &driver;
        gpus->state = str_dup(class_dir);
    }
}
