/* NVIDIA's devices through nvidia-smi, for where the library cannot be loaded. */
#include "host/gpu_drivers.h"

#include "base/show.h"
#include "os/subprocess.h"

enum { PATIENCE_S = 20 };
enum { GPU_INDEX, GPU_UUID, GPU_NAME, GPU_TOTAL, GPU_MODE, GPU_FREE, GPU_FIELDS };
enum { APP_UUID, APP_PID, APP_USED, APP_FIELDS };

#define GPU_QUERY "--query-gpu=index,uuid,name,memory.total,compute_mode,memory.free"
#define APPS "--query-compute-apps=gpu_uuid,pid,used_memory"
#define AS_CSV "--format=csv,noheader,nounits"

/* True if it exited 0. With one card lost it does not, and still lists the others. */
static bool ask(char *query, char *format, struct strvec *lines)
{
    AUTO(process_result_free) struct process_result result = {0};
    struct subprocess process = {.argv = (char *[]){"nvidia-smi", query, format, NULL},
                                 .limit_s = PATIENCE_S,
                                 .merge_streams = true};
    bool succeeded = subprocess_run(&process, &result, NULL);
    if (!result.start_errno)
        strvec_split(lines, result.timed_out ? "it does not answer" : strbuf_text(&result.out),
                     '\n');
    return succeeded;
}

/* Points into the line, which it cuts up. False unless there are exactly so many fields. */
static bool split(char *line, char **fields, size_t count)
{
    size_t found = 0;
    for (; line && found < count; found++)
        fields[found] = str_trim(strsep(&line, ","));
    return found == count && !line;
}

/* Any field may be [N/A] or [Insufficient Permissions]. */
static int64_t bytes_of(const char *mib)
{
    int64_t value;
    return str_to_int(mib, &value) && value >= 0 && value < INT32_MAX ? value * MIB : -1;
}

static struct gpu_reading *reading_of(const struct gpu_list *gpus, struct gpu_reading *readings,
                                      const char *uuid)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (str_equal(gpus->items[i].id, uuid))
            return &readings[i];
    return NULL;
}

/* Reads whole cards only: nvidia-smi tells nothing of a slice's memory. */
static void read_all(const struct gpu_list *gpus, struct gpu_reading *readings)
{
    AUTO(strvec_free) struct strvec rows = {0}, apps = {0};
    ask(GPU_QUERY, AS_CSV, &rows);
    bool has_users = ask(APPS, AS_CSV, &apps);
    char *fields[GPU_FIELDS];
    for (size_t i = 0; i < rows.count; i++) {
        struct gpu_reading *reading = split(rows.items[i], fields, GPU_FIELDS)
                                          ? reading_of(gpus, readings, fields[GPU_UUID])
                                          : NULL;
        if (reading)
            *reading = (struct gpu_reading){.free_bytes = bytes_of(fields[GPU_FREE]),
                                            .has_users = has_users};
    }
    for (size_t i = 0; i < apps.count; i++) {
        int64_t pid;
        if (!split(apps.items[i], fields, APP_FIELDS) || !str_to_int(fields[APP_PID], &pid))
            continue;
        struct gpu_reading *reading = reading_of(gpus, readings, fields[APP_UUID]);
        if (reading)
            *ARRAY_PUSH(reading->users, reading->user_count) =
                (struct gpu_user){(int)pid, bytes_of(fields[APP_USED])};
    }
}

static const struct gpu_driver driver = {.name = "nvidia-smi", .period_s = 1, .read = read_all};

/* The number before `unit` in a profile such as 1c.3g.20gb, or 0. */
static int64_t profile_part(const char *profile, const char *unit)
{
    for (const char *at = profile; at; at = strchr(at, '.') ? strchr(at, '.') + 1 : NULL) {
        char *end;
        long value = strtol(at, &end, 10);
        if (str_starts(end, unit) && value > 0 && value < 100000)
            return value;
    }
    return 0;
}

/* Estimates a slice's memory from its profile. Only the label is to be had here, and a slice holds
 * less: 4864 MiB for 5gb. Compute instances divide the memory of their GPU instance. */
static int64_t slice_bytes(const char *profile)
{
    int64_t mib = profile_part(profile, "gb") * 1024 * 19 / 20;
    int64_t parts = profile_part(profile, "c."), whole = profile_part(profile, "g.");
    return (parts && whole ? mib * parts / whole : mib) * MIB;
}

/* In the output of -L, a card's line is followed by one for each of its slices. */
static void add_slices(struct gpu_list *gpus, size_t parent, const struct strvec *listing)
{
    size_t at = 0;
    while (at < listing->count && !strstr(listing->items[at], gpus->items[parent].id))
        at++;
    char profile[32], uuid[96];
    while (++at < listing->count &&
           sscanf(listing->items[at], " MIG %31s Device %*[0-9]: (UUID: %95[^)]", profile, uuid) ==
               2) {
        AUTO(str_free) char *name = str_printf("%s MIG %s", gpus->items[parent].name, profile);
        struct gpu_device *slice = gpu_list_add(gpus, gpus->items[parent].number, uuid, name);
        slice->parent_id = str_dup(gpus->items[parent].id);
        slice->exclusive = gpus->items[parent].exclusive;
        slice->total_bytes = slice_bytes(profile);
        gpus->items[parent].lost = true;
    }
}

void gpu_smi_find(struct gpu_list *gpus)
{
    AUTO(strvec_free) struct strvec rows = {0}, listing = {0};
    bool answered = ask(GPU_QUERY, AS_CSV, &rows);
    AUTO(str_free) char *first_line = rows.count ? str_dup(rows.items[0]) : NULL;
    for (size_t i = 0; i < rows.count; i++) {
        char *fields[GPU_FIELDS];
        int64_t number;
        if (!split(rows.items[i], fields, GPU_FIELDS) || !str_to_int(fields[GPU_INDEX], &number))
            continue;
        struct gpu_device *gpu =
            gpu_list_add(gpus, (int)number, fields[GPU_UUID], fields[GPU_NAME]);
        gpu->total_bytes = MAX(bytes_of(fields[GPU_TOTAL]), 0);
        gpu->lost = !str_starts(gpu->id, "GPU-");
        gpu->prohibited = str_equal(fields[GPU_MODE], "Prohibited");
        gpu->exclusive = str_starts(fields[GPU_MODE], "Exclusive");
    }
    size_t count = gpus->count;
    if (!count) {
        if (!answered && first_line && !gpus->problem)
            gpus->problem = str_printf("nvidia-smi failed: %.200s", first_line);
        return;
    }
    gpus->driver = &driver;
    str_set(&gpus->problem, NULL);
    ask("-L", NULL, &listing);
    for (size_t i = 0; i < count; i++)
        add_slices(gpus, i, &listing);
}
