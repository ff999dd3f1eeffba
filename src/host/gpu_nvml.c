/* NVIDIA's management library, loaded when needed and called without its header. */
#include "host/gpu_drivers.h"

#include <dlfcn.h>
#include <signal.h>

enum {
    NVML_OK = 0,
    NVML_NO_PERMISSION = 4,
    NVML_TOO_SMALL = 7,
    NVML_NO_DRIVER = 9,
    NVML_LOST = 15,
    NVML_NEEDS_RESET = 16,
    NVML_NO_GPU = 28,
    NVML_UNKNOWN = 999,
};

enum { MODE_DEFAULT = 0, MODE_PROHIBITED = 2 }; /* the other compute modes are exclusive */
enum { TEXT_BYTES = 96, MAX_PROCESSES = 65536, LIST_TRIES = 4 };

struct memory_v1 {
    unsigned long long total, free, used;
};

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

/* How every version of a process entry begins. */
struct process_entry {
    unsigned pid;
    unsigned long long used;
};

enum { ENTRY_V1_BYTES = 16, ENTRY_V2_BYTES = 24, ENTRY_MAX_BYTES = 32 };

struct nvml {
    int (*init)(void);
    const char *(*error_string)(int code);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*name)(void *device, char *text, unsigned size);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*memory_v1)(void *device, struct memory_v1 *memory);
    int (*memory_v2)(void *device, struct memory_v2 *memory);
    int (*processes_v1)(void *device, unsigned *count, void *entries);
    int (*processes_v2)(void *device, unsigned *count, void *entries);
    int (*compute_mode)(void *device, unsigned *mode);
    int (*numa_node)(void *device, unsigned *node);
    int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
    int (*max_slices)(void *device, unsigned *count);
    int (*slice)(void *device, unsigned index, void **slice);
    int (*instance)(void *slice, unsigned *id);
    int (*part)(void *slice, unsigned *id);
};

#define AT(field) offsetof(struct nvml, field)

/* Not the _v3 of the process list, whose entries differ in size from driver to driver. */
static const struct {
    const char *name;
    size_t offset;
    bool required;
} symbols[] = {
    {"nvmlInit_v2", AT(init), true},
    {"nvmlErrorString", AT(error_string), false},
    {"nvmlDeviceGetCount_v2", AT(count), true},
    {"nvmlDeviceGetHandleByIndex_v2", AT(handle), true},
    {"nvmlDeviceGetName", AT(name), false},
    {"nvmlDeviceGetUUID", AT(uuid), true},
    {"nvmlDeviceGetMemoryInfo", AT(memory_v1), false},
    {"nvmlDeviceGetMemoryInfo_v2", AT(memory_v2), false},
    {"nvmlDeviceGetComputeRunningProcesses", AT(processes_v1), false},
    {"nvmlDeviceGetComputeRunningProcesses_v2", AT(processes_v2), false},
    {"nvmlDeviceGetComputeMode", AT(compute_mode), false},
    {"nvmlDeviceGetNumaNodeId", AT(numa_node), false},
    {"nvmlDeviceGetMigMode", AT(mig_mode), false},
    {"nvmlDeviceGetMaxMigDeviceCount", AT(max_slices), false},
    {"nvmlDeviceGetMigDeviceHandleByIndex", AT(slice), false},
    {"nvmlDeviceGetGpuInstanceId", AT(instance), false},
    {"nvmlDeviceGetComputeInstanceId", AT(part), false},
};

static bool is_lost(int code)
{
    return code == NVML_LOST || code == NVML_NEEDS_RESET;
}

static int read_memory(const struct nvml *nvml, void *device, struct memory_v1 *memory)
{
    struct memory_v2 v2 = {.version = 2U << 24 | sizeof v2};
    int code = nvml->memory_v2 ? nvml->memory_v2(device, &v2) : NVML_UNKNOWN;
    *memory = (struct memory_v1){v2.total, v2.free, v2.used};
    return code != NVML_OK && nvml->memory_v1 ? nvml->memory_v1(device, memory) : code;
}

/* Processes may start between the call that gives their number and the next. */
static bool list_users(int (*list)(void *, unsigned *, void *), size_t entry_bytes, void *device,
                       struct gpu_reading *reading)
{
    unsigned capacity = 16;
    for (int tries = 0; list && tries < LIST_TRIES && capacity <= MAX_PROCESSES; tries++) {
        AUTO(ptr_free) char *entries = xcalloc(capacity, ENTRY_MAX_BYTES);
        unsigned count = capacity;
        int code = list(device, &count, entries);
        if (code == NVML_TOO_SMALL) {
            capacity = 2 * MIN(MAX(count, capacity), MAX_PROCESSES);
            continue;
        }
        for (size_t i = 0; code == NVML_OK && i < MIN(count, capacity); i++) {
            struct process_entry entry;
            memcpy(&entry, entries + i * entry_bytes, sizeof entry);
            *ARRAY_PUSH(reading->users, reading->user_count) = (struct gpu_user){
                (int)entry.pid, entry.used > INT64_MAX ? -1 : (int64_t)entry.used};
        }
        return code == NVML_OK;
    }
    return false;
}

static void read_all(const struct gpu_list *gpus, struct gpu_reading *readings)
{
    const struct nvml *nvml = gpus->state;
    for (size_t i = 0; i < gpus->count; i++) {
        void *device = gpus->items[i].handle;
        struct gpu_reading *reading = &readings[i];
        struct memory_v1 memory;
        int code = read_memory(nvml, device, &memory);
        reading->lost = is_lost(code);
        if (code == NVML_OK)
            reading->free_bytes = (int64_t)memory.free;
        reading->has_users = list_users(nvml->processes_v2, ENTRY_V2_BYTES, device, reading) ||
                             list_users(nvml->processes_v1, ENTRY_V1_BYTES, device, reading);
    }
}

static const struct gpu_driver driver = {.name = "NVML", .period_s = 0.1, .read = read_all};

/* -1 where the driver lacks the call, or the device the property. */
static int ask_number(int (*ask)(void *, unsigned *), void *device)
{
    unsigned number;
    return ask && ask(device, &number) == NVML_OK ? (int)number : -1;
}

static struct gpu_device *add_device(struct gpu_list *gpus, int number, void *device)
{
    const struct nvml *nvml = gpus->state;
    char uuid[TEXT_BYTES + 1] = "", name[TEXT_BYTES + 1] = "";
    bool named = nvml->name && nvml->name(device, name, TEXT_BYTES) == NVML_OK;
    bool known = nvml->uuid(device, uuid, TEXT_BYTES) == NVML_OK;
    struct gpu_device *gpu = gpu_list_add(gpus, number, uuid, named ? name : "NVIDIA GPU");
    struct memory_v1 memory;
    int code = read_memory(nvml, device, &memory);
    gpu->handle = device;
    gpu->total_bytes = code == NVML_OK ? (int64_t)memory.total : 0;
    gpu->lost = !known || is_lost(code);
    int mode = ask_number(nvml->compute_mode, device);
    gpu->prohibited = mode == MODE_PROHIBITED;
    gpu->exclusive = mode > MODE_DEFAULT;
    gpu->sum_users = ask_number(nvml->numa_node, device) >= 0;
    return gpu;
}

/* False if the card is not split. One that is cannot be used whole, even if it has no slice. */
static bool add_slices(struct gpu_list *gpus, int number, void *device)
{
    const struct nvml *nvml = gpus->state;
    unsigned current = 0, pending = 0, most = 0;
    if (!nvml->mig_mode || nvml->mig_mode(device, &current, &pending) != NVML_OK || current != 1)
        return false;
    char parent_id[TEXT_BYTES + 1] = "";
    nvml->uuid(device, parent_id, TEXT_BYTES);
    gpu_list_add(gpus, number, parent_id, "")->lost = true;
    if (nvml->max_slices && nvml->slice)
        nvml->max_slices(device, &most);
    for (unsigned i = 0; i < most; i++) {
        void *slice;
        if (nvml->slice(device, i, &slice) != NVML_OK)
            continue;
        struct gpu_device *gpu = add_device(gpus, number, slice);
        gpu->parent_id = str_dup(parent_id);
        gpu->instance = ask_number(nvml->instance, slice);
        gpu->part = ask_number(nvml->part, slice);
    }
    return true;
}

static void add_gpus(struct gpu_list *gpus, unsigned count)
{
    const struct nvml *nvml = gpus->state;
    int number = 0;
    for (unsigned i = 0; i < count; i++) {
        void *device;
        int code = nvml->handle(i, &device);
        if (code == NVML_NO_PERMISSION)
            continue; /* another job's, which CUDA does not count either */
        if (code != NVML_OK)
            gpu_list_add(gpus, number, "", "")->lost = true;
        else if (!add_slices(gpus, number, device))
            add_device(gpus, number, device);
        number++;
    }
}

static bool load(struct nvml *nvml, char **problem)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    for (size_t i = 0; library && i < ARRAY_LEN(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy((char *)nvml + symbols[i].offset, (void *)&address, sizeof address);
        if (!address && symbols[i].required) {
            str_set(problem, str_printf("NVML has no %s", symbols[i].name));
            return false;
        }
    }
    return library != NULL;
}

/* Any thread that it starts must not take the signals that snug waits for. It is never shut down,
 * so that the driver wakes once in a run and not once for the plan and again for the tasks. */
static int start(const struct nvml *nvml)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = nvml->init();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

void gpu_nvml_find(struct gpu_list *gpus)
{
    AUTO(ptr_free) struct nvml *nvml = xcalloc(1, sizeof *nvml);
    if (!load(nvml, &gpus->problem))
        return;
    unsigned count = 0;
    int code = start(nvml);
    if (code == NVML_OK)
        code = nvml->count(&count);
    if (code == NVML_OK) {
        gpus->driver = &driver;
        gpus->state = STEAL(nvml);
        add_gpus(gpus, count);
    } else if (code != NVML_NO_DRIVER && code != NVML_NO_GPU) {
        str_set(&gpus->problem,
                str_printf("NVML cannot start: %s (error %d)",
                           nvml->error_string ? nvml->error_string(code) : "it failed", code));
    }
}
