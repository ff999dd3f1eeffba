#include "plan/disk_space.h"

#include "diagnose/diagnose.h"
#include "os/fs_info.h"

void disk_space_look(const struct spec *spec, const char *named, bool thorough,
                     struct evidence *evidence)
{
    const char *temp = getenv("TMPDIR");
    const char *places[] = {named, spec->dir, ".", temp && *temp ? temp : "/tmp", "/dev/shm"};
    for (size_t i = 0; i < ARRAY_LEN(places) && !evidence->shortage; i++) {
        struct fs_info storage;
        if (!places[i])
            continue;
        bool described = fs_info_read(places[i], &storage);
        if (described && !storage.writable && places[i] != named)
            continue; /* an image, such as a container's, is always full */
        evidence->shortage =
            thorough && places[i] == spec->dir ? fs_probe(places[i]) : fs_shortage(places[i]);
        evidence->shortage_path = evidence->shortage ? places[i] : NULL;
        if (described && storage.free_bytes >= 0 && !storage.in_memory &&
            (!evidence->disk_free_bytes || storage.free_bytes < evidence->disk_free_bytes))
            evidence->disk_free_bytes = storage.free_bytes;
    }
}

const char *disk_space_shortage(const char *path, bool thorough)
{
    enum shortage shortage = thorough ? fs_probe(path) : fs_shortage(path);
    return shortage ? fs_shortage_name(shortage) : NULL;
}

bool disk_space_has_room(const struct spec *spec, const struct attempt_notes *failure,
                         int64_t *free_bytes)
{
    struct evidence evidence = {0};
    struct verdict verdict = {.detail = failure ? (char *)failure->detail : NULL};
    AUTO(str_free) char *named = verdict.detail ? diagnose_storage_path(&verdict) : NULL;
    disk_space_look(spec, named, false, &evidence);
    *free_bytes = evidence.disk_free_bytes;
    return !evidence.shortage;
}
