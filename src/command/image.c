#include "command/image.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "os/fingerprint.h"
#include "os/safe_path.h"
#include "os/subprocess.h"
#include "scheduler/image_pin.h"
#include "scheduler/scheduler.h"

enum { LOOKUP_IN_JOB_LIMIT_S = 20 }; /* a cluster's nodes seldom reach a registry */
enum { PULL_LIMIT_S = 6 * 3600, LOOKUP_LIMIT_S = 600, MAX_NAME_BYTES = 80, SHA256_DIGITS = 64 };

/* Apptainer tells a registry's digest only in its debugging output, after these words. */
#define DIGEST_MARK "source image digest for "

struct image_source {
    enum { SOURCE_REGISTRY, SOURCE_ARCHIVE, SOURCE_RUNNABLE } kind;
    char *uri;  /* as Apptainer takes it */
    char *path; /* of a local one */
};

static void source_free(struct image_source *source)
{
    free(source->uri);
    free(source->path);
}

static struct image_source source_of(const char *image)
{
    static const char *const archives[] = {"docker-archive:", "oci-archive:", "oci:"};
    for (size_t i = 0; i < ARRAY_LEN(archives); i++) {
        if (!str_starts(image, archives[i]))
            continue;
        const char *path = image + strlen(archives[i]);
        path += str_starts(path, "//") ? 2 : 0;
        return (struct image_source){SOURCE_ARCHIVE, str_dup(image),
                                     str_ndup(path, strcspn(path, ":"))};
    }
    if (strstr(image, "://") || str_starts(image, "docker-daemon:"))
        return (struct image_source){SOURCE_REGISTRY, str_dup(image), NULL};
    /* A folder that only shares its name with an image, such as python/, has no such entry. */
    AUTO(str_free) char *metadata = path_join(image, ".singularity.d");
    if (*image == '/' || *image == '.' || str_ends(image, "/") || str_ends(image, ".sif") ||
        str_ends(image, ".simg") || access(metadata, F_OK) == 0 || errno == ENOTDIR)
        return (struct image_source){SOURCE_RUNNABLE, path_absolute(image), str_dup(image)};
    return (struct image_source){SOURCE_REGISTRY, str_printf("docker://%s", image), NULL};
}

bool image_needs_apptainer(const struct spec *spec)
{
    const struct scheduler_ops *scheduler = scheduler_find(spec->on);
    return spec->image && !(scheduler && scheduler->runs_images);
}

static char *store_dir(const struct spec *spec)
{
    AUTO(str_free) char *dir = path_join(spec->dir, ".images");
    return path_absolute(dir);
}

static char *link_path(const struct spec *spec)
{
    AUTO(str_free) char *store = store_dir(spec);
    AUTO(str_free) char *name = str_printf("%.*s", MAX_NAME_BYTES, spec->image);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr(".-", *at)))
            *at = '_';
    return str_printf("%s/%s-%08x", store, name, XXH32(spec->image, strlen(spec->image), 0));
}

char *image_path(const struct spec *spec)
{
    AUTO(str_free) char *link = link_path(spec);
    return path_join(link, "image");
}

char *image_digest(const struct spec *spec)
{
    AUTO(str_free) char *link = link_path(spec);
    char digest[PATH_MAX];
    ssize_t length = readlink(link, digest, sizeof digest);
    return str_ndup(digest, (size_t)MAX(length, 0));
}

bool image_is_stored(const struct spec *spec)
{
    AUTO(str_free) char *store = store_dir(spec);
    AUTO(str_free) char *path = image_path(spec);
    file_revalidate_dir(store);
    return access(path, F_OK) == 0;
}

void image_dependencies(const struct spec *spec, struct strvec *paths)
{
    AUTO(source_free) struct image_source source = source_of(spec->image);
    AUTO(str_free) char *link = link_path(spec);
    AUTO(str_free) char *cwd = path_absolute("");
    AUTO(str_free) char *project = path_join(cwd, "");
    /* So that `status` sees a change too, without looking the image up. */
    if (source.path) {
        AUTO(str_free) char *index = path_join(source.path, "index.json");
        strvec_push(paths, access(index, F_OK) == 0 ? index : source.path);
    }
    strvec_take(paths,
                path_join(link + (str_starts(link, project) ? strlen(project) : 0), "digest"));
}

static void add_used(const struct spec *spec, struct strvec *names)
{
    AUTO(str_free) char *link = link_path(spec), *pin = image_pin_path(spec);
    strvec_push(names, path_base(link));
    strvec_push(names, path_base(pin));
    strvec_take(names, image_digest(spec));
}

/* Whether an entry of the store is a recent draft. A run that has yet to record its campaign may be
 * pulling into a draft. */
static bool may_be_pulled(int store, const char *entry)
{
    struct stat st;
    return *entry == '.' && fstatat(store, entry, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           clock_wall_s() < (double)st.st_mtime + PULL_LIMIT_S;
}

void image_list_unused(const char *dir, const struct pairs *campaigns, struct strvec *paths)
{
    AUTO(strvec_free) struct strvec used = {0}, entries = {0};
    AUTO(str_free) char *store = store_dir(&(struct spec){.dir = (char *)dir});
    AUTO(fd_close) int fd = open(store, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !safe_list(fd, &entries))
        return;
    for (const struct pair *at = campaigns->items; at < campaigns->items + campaigns->count; at++)
        add_used(&(struct spec){.dir = (char *)dir, .name = at->name, .image = at->value}, &used);
    for (size_t i = 0; i < entries.count; i++)
        if (!strvec_has(&used, entries.items[i]) && !may_be_pulled(fd, entries.items[i]))
            strvec_take(paths, path_join(store, entries.items[i]));
}

void image_note_failure(struct error *err, const char *said)
{
    const char *fatal = strstr(said, "FATAL");
    AUTO(str_free) char *text = str_dup(fatal ?: said);
    const char *line = str_trim(text);
    if (!fatal && strrchr(line, '\n'))
        line = strrchr(line, '\n') + 1;
    /* When it is debugging, a process id and a function's name come first. */
    if (fatal && strstr(line, "[U=") && strstr(line, "()"))
        line = strstr(line, "()") + strlen("()");
    else if (fatal)
        line += strcspn(line, " ");
    line += strspn(line, " ");
    if (*line)
        error_note(err, "Apptainer said: %.*s", (int)strcspn(line, "\n"), line);
}

/* ---- Digests ---- */

/* Of the names, sizes and times beneath a directory. Links are not followed, since they point into
 * the image. It closes `fd`. */
static uint64_t hash_tree(int fd)
{
    AUTO(dir_close) DIR *dir = fdopendir(fd);
    uint64_t sum = 0;
    for (const struct dirent *entry; (entry = dir_next(dir));) {
        const char *name = entry->d_name;
        struct stat st;
        if (fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        uint64_t facts[] = {st.st_mode, st.st_size, st.st_mtim.tv_sec, st.st_mtim.tv_nsec};
        uint64_t inside = S_ISDIR(st.st_mode)
                              ? hash_tree(openat(fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC))
                              : XXH64(facts, sizeof facts, 0);
        sum += XXH64(name, strlen(name), inside);
    }
    return sum;
}

static uint64_t hash_file(const char *path)
{
    struct fingerprinter *hasher = fingerprinter_new(".", "", true);
    struct fingerprint print = fingerprint_take(hasher, &(struct dependency){.path = path}, NULL);
    fingerprinter_free(hasher);
    return print.hash + print.large;
}

/* The name counts too, since an archive may hold several images. */
static char *local_digest(const struct image_source *source, const char *name)
{
    AUTO(str_free) char *index = path_join(source->path, "index.json");
    int dir = source->kind == SOURCE_RUNNABLE
                  ? open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                  : -1;
    uint64_t hash =
        dir >= 0 ? hash_tree(dir) : hash_file(access(index, F_OK) == 0 ? index : source->path);
    return str_printf("xxh-%016" PRIx64, (uint64_t)XXH64(name, strlen(name), hash));
}

static char *registry_digest(const char *said)
{
    const char *mark = strstr(said, DIGEST_MARK), *is = mark ? strstr(mark, " is ") : NULL;
    const char *digits = is ? is + strlen(" is ") : "";
    return strspn(digits, "0123456789abcdef") == SHA256_DIGITS
               ? str_printf("sha256-%.*s", SHA256_DIGITS, digits)
               : NULL;
}

/* ---- Storing ---- */

/* One look-up. A new copy is made in `draft`, which then gets the digest as its name. */
struct image_fetch {
    const char *name;
    char *apptainer;
    struct image_source source;
    char *store, *draft, *file; /* the last is draft/image */
    char *digest;
};

static void update_free(struct image_fetch *update)
{
    safe_remove(AT_FDCWD, update->draft);
    source_free(&update->source);
    free(update->apptainer);
    free(update->store);
    free(update->draft);
    free(update->file);
    free(update->digest);
}

static bool fail(const struct image_fetch *update, const char *verb,
                 const struct process_result *result, struct error *err)
{
    image_note_failure(err, strbuf_text(&result->err));
    return error_set(err, "cannot %s the image '%s'", verb, update->name);
}

/* Sets the digest. With `only_ask`, it stops there if the registry tells it. */
static bool pull(struct image_fetch *update, bool only_ask, struct error *err)
{
    char *argv[] = {update->apptainer, "--debug",          "pull", "--force",
                    update->file,      update->source.uri, NULL};
    AUTO(process_result_free) struct process_result result = {0};
    int asking_s = scheduler_enclosing_job().ops ? LOOKUP_IN_JOB_LIMIT_S : LOOKUP_LIMIT_S;
    struct subprocess process = {argv, .limit_s = only_ask ? asking_s : PULL_LIMIT_S,
                                 .stop_at = only_ask ? DIGEST_MARK : NULL};
    bool pulled = subprocess_run(&process, &result, NULL);
    str_set(&update->digest, registry_digest(strbuf_text(&result.err)));
    if (pulled && !update->digest)
        update->digest = str_printf("xxh-%016" PRIx64, hash_file(update->file));
    if (pulled || (only_ask && update->digest))
        return true;
    error_hint(err, "check its name and tag; for a private one, use 'apptainer registry login'; "
                    "for a file, give its path, as in ./tools.sif");
    return fail(update, "pull", &result, err);
}

static bool build(const struct image_fetch *update, char *const *argv, struct error *err)
{
    AUTO(process_result_free) struct process_result result = {0};
    return subprocess_run(&(struct subprocess){argv, .limit_s = PULL_LIMIT_S}, &result, NULL) ||
           fail(update, "unpack", &result, err);
}

/* Where Apptainer cannot mount a SIF file, it either fails or unpacks it for every task. */
static bool unpack_if_unmountable(const struct image_fetch *update, struct error *err)
{
    AUTO(str_free) char *unpacked = path_join(update->draft, "unpacked");
    char *try[] = {update->apptainer, "exec", update->file, "/bin/sh", "-c", ":", NULL};
    char *unpack[] = {update->apptainer, "build",      "--sandbox", "--fix-perms",
                      unpacked,          update->file, NULL};
    AUTO(process_result_free) struct process_result result = {0};
    struct stat st;
    if ((stat(update->file, &st) == 0 && S_ISDIR(st.st_mode)) ||
        (subprocess_run(&(struct subprocess){try, .limit_s = PULL_LIMIT_S}, &result, NULL) &&
         !strstr(strbuf_text(&result.err), "temporary sandbox")))
        return true;
    return build(update, unpack, err) &&
           ((unlink(update->file) == 0 && rename(unpacked, update->file) == 0) ||
            error_errno(err, "cannot write '%s'", update->file));
}

static bool link_to(const char *target, const char *link, struct error *err)
{
    char now[PATH_MAX] = "";
    if (readlink(link, now, sizeof now - 1) > 0 && str_equal(now, target))
        return true;
    AUTO(str_free) char *temp = file_temp_name(link);
    return (symlink(target, temp) == 0 && rename(temp, link) == 0) ||
           error_errno(err, "cannot write '%s'", link);
}

static char *stored_file(const struct image_fetch *update)
{
    return str_printf("%s/%s/image", update->store, update->digest);
}

static bool has_digest(const struct image_fetch *update)
{
    AUTO(str_free) char *path = stored_file(update);
    return access(path, F_OK) == 0;
}

/* Sets the digest, and unless the store has that, puts the image in the draft. */
static bool fetch(struct image_fetch *update, bool was_stored, struct error *err)
{
    const struct image_source *source = &update->source;
    if (source->kind == SOURCE_REGISTRY && !was_stored)
        return pull(update, false, err);
    if (source->kind == SOURCE_REGISTRY)
        return pull(update, true, err) && (has_digest(update) || pull(update, false, err));
    if (access(source->path, R_OK) != 0)
        return error_errno(err, "cannot read the image '%s'", source->path);
    update->digest = local_digest(source, update->name);
    char *convert[] = {update->apptainer, "build", update->file, source->uri, NULL};
    AUTO(str_free) char *stored = stored_file(update);
    struct stat st;
    if (lstat(stored, &st) == 0) /* a link leads elsewhere once the project is moved or copied */
        return !S_ISLNK(st.st_mode) || link_to(source->uri, stored, err);
    if (source->kind == SOURCE_ARCHIVE)
        return build(update, convert, err);
    return link_to(source->uri, update->file, err);
}

/* Another run may be storing the same digest, and then either copy will do. */
static bool keep_draft(const struct image_fetch *update, struct error *err)
{
    AUTO(str_free) char *target = path_join(update->store, update->digest);
    AUTO(str_free) char *line = str_printf("%s\n", update->digest);
    AUTO(str_free) char *path = path_join(update->draft, "digest");
    AUTO(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || !fd_write_all(fd, line, strlen(line)) || !safe_sync_tree(AT_FDCWD, update->draft))
        return error_errno(err, "cannot write '%s'", path);
    return rename(update->draft, target) == 0 || has_digest(update) ||
           error_errno(err, "cannot write '%s'", target);
}

bool image_update(const struct spec *spec, const char *apptainer, char **warning, struct error *err)
{
    AUTO(str_free) char *link = link_path(spec);
    AUTO(update_free)
    struct image_fetch update = {spec->image, str_dup(apptainer), source_of(spec->image),
                                 store_dir(spec), .draft = file_temp_name(link)};
    update.file = path_join(update.draft, "image");
    bool was_stored = image_is_stored(spec), is_remote = update.source.kind == SOURCE_REGISTRY;
    if (was_stored && is_remote && strstr(spec->image, "@sha256:")) /* a digest cannot move */
        return true;
    if (!file_make_dirs(update.draft, err))
        return false;
    if (fetch(&update, was_stored, err))
        return (has_digest(&update) ||
                (unpack_if_unmountable(&update, err) && keep_draft(&update, err))) &&
               link_to(update.digest, link, err);
    if (!was_stored || !is_remote || update.digest)
        return false;
    error_clear(err);
    *warning = str_printf("cannot ask the registry about '%s', so the copy that was pulled earlier "
                          "is used",
                          spec->image);
    return true;
}
