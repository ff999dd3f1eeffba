/* A stand-in for NVIDIA's management library, with its ABI. It describes the machine in the folder
 * $FAKE_NVML, which it reads again at every call:
 *
 * - `driver` holds KEY=CODE words: `init` fails so; `v2` is what the newer calls give.
 * - `devices` has a line each, UUID KEY=NUMBER...: `total` and `reserved` in MiB; `handle`,
 *   `memory` and `processes`, the error that the call gives; `mode`, the compute mode; `numa`, its
 *   NUMA node; `mig=1` if it is split; `card`, `slot`, `instance` and `part` for a slice of a line.
 * - `users/NAME` holds UUID PID SHOWN MIB: held while PID lives, and listed as SHOWN. A negative
 *   amount is held, and listed as not available.
 *
 * It adds a byte to `starts` at each initialisation, and to `looks` at each reading of memory. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, TOO_SMALL = 7 };
enum { WRONG_VERSION = 25, MAX_USERS = 256, MAX_SLICES = 7 };

struct line {
    char text[256];
};

struct user {
    unsigned pid;
    long long mib;
};

/* A handle is the address of the byte whose position is the device's line. */
static const char handles[128];

static void path_of(const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", getenv("FAKE_NVML"), name);
}

static struct line read_line(const char *path, long number)
{
    struct line line = {""};
    FILE *file = fopen(path, "re");
    for (long i = 0; file && i <= number; i++)
        if (!fgets(line.text, sizeof line.text, file))
            line.text[0] = '\0';
    if (file)
        fclose(file);
    return line;
}

static struct line line_of(const char *name, long number)
{
    char path[PATH_MAX];
    path_of(name, path);
    return read_line(path, number);
}

static long value(struct line line, const char *key, long fallback)
{
    char *rest = line.text;
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (strncmp(word, key, strlen(key)) == 0 && word[strlen(key)] == '=')
            return strtol(word + strlen(key) + 1, NULL, 10);
    return fallback;
}

static struct line describe(const char *device)
{
    return line_of("devices", device - handles);
}

static void tally(const char *name)
{
    char path[PATH_MAX];
    path_of(name, path);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0 || write(fd, ".", 1) != 1)
        abort();
    close(fd);
}

static unsigned find_users(const char *device, struct user users[MAX_USERS])
{
    char pattern[PATH_MAX];
    path_of("users/*", pattern);
    struct line own = describe(device);
    size_t length = strcspn(own.text, " ") + 1;
    unsigned count = 0;
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && count < MAX_USERS; i++) {
        struct line line = read_line(found.gl_pathv[i], 0);
        char *at = line.text + length, process[32];
        if (strncmp(line.text, own.text, length) != 0)
            continue;
        snprintf(process, sizeof process, "/proc/%ld", strtol(at, &at, 10));
        users[count].pid = (unsigned)strtol(at, &at, 10);
        users[count].mib = strtoll(at, &at, 10);
        count += access(process, F_OK) == 0;
    }
    globfree(&found);
    return count;
}

int nvmlInit_v2(void)
{
    tally("starts");
    return (int)value(line_of("driver", 0), "init", OK);
}

const char *nvmlErrorString(int code)
{
    return code == 18 ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    for (*count = 0;; ++*count) {
        struct line line = line_of("devices", *count);
        if (!line.text[0] || value(line, "card", -1) >= 0)
            return OK;
    }
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char **device)
{
    *device = &handles[index];
    return (int)value(describe(*device), "handle", OK);
}

int nvmlDeviceGetName(const char *device, char *text, unsigned size)
{
    snprintf(text, size, "Stand-in %ldGB", (value(describe(device), "total", 0) + 1023) / 1024);
    return OK;
}

int nvmlDeviceGetUUID(const char *device, char *text, unsigned size)
{
    struct line line = describe(device);
    snprintf(text, size, "%.*s", (int)strcspn(line.text, " "), line.text);
    return OK;
}

/* Total, free and used. */
int nvmlDeviceGetMemoryInfo(const char *device, unsigned long long memory[3])
{
    struct line line = describe(device);
    struct user users[MAX_USERS];
    long long total = value(line, "total", 0), used = value(line, "reserved", 0);
    for (unsigned i = find_users(device, users); i > 0; i--)
        used += llabs(users[i - 1].mib);
    memory[0] = (unsigned long long)total << 20;
    memory[2] = (unsigned long long)(used < total ? used : total) << 20;
    memory[1] = memory[0] - memory[2];
    tally("looks");
    return (int)value(line, "memory", value(line, "mig", 0) ? NO_PERMISSION : OK);
}

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(const char *device, struct memory_v2 *memory)
{
    int code = (int)value(line_of("driver", 0), "v2", OK);
    if (code || memory->version != 0x02000028)
        return code ? code : WRONG_VERSION;
    unsigned long long v1[3];
    code = nvmlDeviceGetMemoryInfo(device, v1);
    memory->total = v1[0];
    memory->reserved = (unsigned long long)value(describe(device), "reserved", 0) << 20;
    memory->free = v1[1];
    memory->used = v1[2] - memory->reserved;
    return code;
}

static int list_processes(const char *device, unsigned *count, char *entries, size_t entry_bytes)
{
    struct user users[MAX_USERS];
    unsigned capacity = *count;
    *count = find_users(device, users);
    if (*count > capacity)
        return TOO_SMALL;
    for (unsigned i = 0; i < *count; i++, entries += entry_bytes) {
        uint64_t used = users[i].mib < 0 ? UINT64_MAX : (uint64_t)users[i].mib << 20;
        memset(entries, 0xFF, entry_bytes);
        memcpy(entries, &users[i].pid, 4);
        memcpy(entries + 8, &used, 8);
    }
    return (int)value(describe(device), "processes", OK);
}

int nvmlDeviceGetComputeRunningProcesses(const char *device, unsigned *count, char *entries)
{
    return list_processes(device, count, entries, 16);
}

int nvmlDeviceGetComputeRunningProcesses_v2(const char *device, unsigned *count, char *entries)
{
    int code = (int)value(line_of("driver", 0), "v2", OK);
    return code ? code : list_processes(device, count, entries, 24);
}

/* As in drivers 535.43 to 535.86. */
int nvmlDeviceGetComputeRunningProcesses_v3(const char *device, unsigned *count, char *entries)
{
    return list_processes(device, count, entries, 32);
}

int nvmlDeviceGetComputeMode(const char *device, unsigned *mode)
{
    *mode = (unsigned)value(describe(device), "mode", 0);
    return OK;
}

int nvmlDeviceGetNumaNodeId(const char *device, unsigned *node)
{
    *node = (unsigned)value(describe(device), "numa", 0);
    return *node ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMigMode(const char *device, unsigned *current, unsigned *pending)
{
    long mode = value(describe(device), "mig", -1);
    *current = *pending = mode > 0;
    return mode < 0 ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMaxMigDeviceCount(const char *device, unsigned *count)
{
    *count = value(describe(device), "mig", 0) ? MAX_SLICES : 0;
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(const char *device, unsigned slot, const char **slice)
{
    for (*slice = handles; describe(*slice).text[0]; ++*slice)
        if (value(describe(*slice), "card", -1) == device - handles &&
            value(describe(*slice), "slot", -1) == (long)slot)
            return OK;
    return NOT_FOUND;
}

int nvmlDeviceGetGpuInstanceId(const char *slice, unsigned *id)
{
    *id = (unsigned)value(describe(slice), "instance", 0);
    return OK;
}

int nvmlDeviceGetComputeInstanceId(const char *slice, unsigned *id)
{
    *id = (unsigned)value(describe(slice), "part", 0);
    return OK;
}
