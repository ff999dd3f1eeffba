#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "os/fs_info.h"
#include "os/own_program.h"
#include "scheduler/kubernetes/kubernetes.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

enum { MAX_LINKS = 40 };

static const char *const submit_args[] = {"service-account", "pull-secret", "priority-class",
                                          "ephemeral-storage"};

static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);
    return str_starts(word, "--") && str_starts(word + 2, key) && word[2 + length] == '='
               ? word + 3 + length
               : NULL;
}

const char *kubernetes_submit_arg(const struct spec *spec, const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < spec->submit_args.count; i++)
        value = value_of(spec->submit_args.items[i], key) ?: value;
    return value;
}

static bool check_submit_arg(const char *word, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(submit_args); i++) {
        const char *value = value_of(word, submit_args[i]);
        if (value && *value)
            return true;
    }
    error_hint(err, "it takes --service-account=NAME, --pull-secret=NAME, --priority-class=NAME "
                    "and --ephemeral-storage=10Gi");
    return error_set(err, "--submit-arg '%s' means nothing to Kubernetes", word);
}

/* Without links, as the working directory is. A part that does not exist yet is kept. */
static char *real_path(const char *path)
{
    AUTO(str_free) char *whole = path_absolute(path);
    AUTO(str_free) char *existing = fs_nearest_existing(whole), *real = realpath(existing, NULL);
    return real && str_starts(whole, existing) ? str_printf("%s%s", real, whole + strlen(existing))
                                               : STEAL(whole);
}

static const char *path_of(const char *volume)
{
    const char *colon = strchr(volume, ':');
    return colon ? colon + 1 : ".";
}

/* Where PATH leads through a link, pods get both names, since a task may be given either. */
void kubernetes_volumes(const struct spec *spec, struct pairs *claims)
{
    for (size_t i = 0; i < spec->volumes.count; i++) {
        const char *volume = spec->volumes.items[i], *path = path_of(volume);
        AUTO(str_free) char *claim = str_ndup(volume, strcspn(volume, ":"));
        AUTO(str_free) char *real = real_path(path), *given = str_dup(path);
        pairs_set(claims, real, claim);
        for (size_t end = strlen(given); end > 1 && given[end - 1] == '/';)
            given[--end] = '\0';
        if (*given == '/' && !strstr(given, "/.") && !strstr(given, "//"))
            pairs_set(claims, given, claim);
    }
}

static bool is_utf8(const char *text)
{
    size_t left = strlen(text);
    for (size_t length; left && (length = text_utf8_length(text, left)); left -= length)
        text += length;
    return !left;
}

static bool check_volume(const char *volume, struct pairs *seen, struct error *err)
{
    size_t length = strcspn(volume, ":");
    const char *path = path_of(volume);
    AUTO(str_free) char *real = realpath(path, NULL);
    struct stat status;
    error_hint(err, "write --volume CLAIM:PATH, where PATH is the claim's top folder on this host");
    if (!length || strspn(volume, NAME_CHARACTERS) != length)
        return error_set(err, "--volume '%s' does not begin with the name of a claim", volume);
    if (!real || stat(real, &status) != 0 || !S_ISDIR(status.st_mode) || str_equal(real, "/"))
        return error_set(err, "--volume '%s': '%s' is no folder that a pod can mount", volume,
                         path);
    if (pairs_get(seen, real))
        return error_set(err, "--volume '%s' and '%s' are both at '%s'", pairs_get(seen, real),
                         volume, real);
    pairs_set(seen, real, volume);
    error_clear(err);
    return true;
}

/* The length of the volume's path that `path` begins with; 0 if there is none. */
static size_t volume_length(const struct pairs *claims, const char *path)
{
    for (size_t i = 0; i < claims->count; i++)
        if (path_is_within(path, claims->items[i].name))
            return strlen(claims->items[i].name);
    return 0;
}

/* A pod must follow every link on the way to an absolute path, even one that leads back to a
 * volume. Returns the first place that it would lack, or NULL. */
static char *find_unseen_step(const struct pairs *claims, const char *path, int links_left)
{
    size_t end = volume_length(claims, path);
    char *unseen = end ? NULL : str_dup(path), target[PATH_MAX];
    while (!unseen && path[end] && links_left) {
        end += 1 + strcspn(path + end + 1, "/");
        AUTO(str_free) char *step = str_ndup(path, end);
        ssize_t length = readlink(step, target, sizeof target - 1);
        if (length < 0)
            continue;
        target[length] = '\0';
        AUTO(str_free) char *above = path_dir(step), *folder = real_path(above);
        AUTO(str_free)
        char *link = path_join(folder, path_base(step)), *next = path_join(folder, target);
        if (!volume_length(claims, link))
            unseen = STEAL(link);
        else if (volume_length(claims, folder)) /* else the link is a volume's own path */
            unseen = find_unseen_step(claims, next, links_left - 1);
    }
    return unseen;
}

static bool check_on_a_volume(const struct pairs *claims, const char *what, const char *path,
                              struct error *err)
{
    AUTO(str_free) char *real = real_path(path), *whole = path_absolute(path);
    AUTO(str_free)
    char *unseen =
        volume_length(claims, real) ? find_unseen_step(claims, whole, MAX_LINKS) : STEAL(real);
    if (!unseen)
        return true;
    for (size_t i = 0; i < claims->count; i++)
        error_note(err, "pods see the claim '%s' at '%s'", claims->items[i].value,
                   claims->items[i].name);
    error_note(err, "nothing was started");
    error_hint(err, "move it there, or say where its claim is on this host: --volume CLAIM:PATH");
    return error_set(err, "%s '%s' is on no --volume, so pods would not see it", what, unseen);
}

/* Where snug itself runs in a pod, what is on its root file system came with an image too. */
static bool may_be_in_image(const char *path)
{
    static const char *const folders[] = {"/bin/", "/etc/",  "/lib/", "/lib64/",
                                          "/opt/", "/sbin/", "/usr/"};
    struct stat root, file;
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (str_starts(path, folders[i]))
            return true;
    return getenv("KUBERNETES_SERVICE_HOST") && stat("/", &root) == 0 && stat(path, &file) == 0 &&
           root.st_dev == file.st_dev;
}

bool kubernetes_check_visible(const struct spec *spec, const char *path, bool is_given,
                              struct error *err)
{
    AUTO(pairs_free) struct pairs claims = {0};
    AUTO(str_free) char *real = real_path(path);
    kubernetes_volumes(spec, &claims);
    return (!is_given && may_be_in_image(real)) ||
           check_on_a_volume(&claims, "the file", path, err);
}

static bool check_paths(const struct spec *spec, struct error *err)
{
    AUTO(pairs_free) struct pairs seen = {0}, claims = {0};
    for (size_t i = 0; i < spec->volumes.count; i++)
        if (!check_volume(spec->volumes.items[i], &seen, err))
            return false;
    kubernetes_volumes(spec, &claims);
    if (!check_on_a_volume(&claims, "the working directory", ".", err) ||
        !check_on_a_volume(&claims, "the run directory", spec->dir, err))
        return false;
    for (size_t i = 0; i < spec->inputs.count; i++)
        if (!check_on_a_volume(&claims, "the input", spec->inputs.items[i], err))
            return false;
    AUTO(str_free) char *dir = path_absolute(spec->dir), *cwd = path_absolute(".");
    if (is_utf8(dir) && is_utf8(cwd))
        return true;
    error_hint(err, "rename the folder");
    return error_set(err, "Kubernetes takes only paths that are UTF-8, and '%s' is not",
                     is_utf8(dir) ? cwd : dir);
}

static bool check_unused(const struct spec *spec, struct error *err)
{
    const char *flag = spec->account        ? "--account"
                       : spec->project      ? "--project"
                       : spec->select.count ? "--select"
                                            : NULL;
    if (!flag)
        return true;
    error_hint(err, "use --namespace, --partition for a Kueue queue, or a tier's selector");
    return error_set(err, "%s means nothing to Kubernetes", flag);
}

static bool check_detach(struct error *err)
{
    AUTO(str_free) char *path = path_find_program("kubectl", NULL);
    if (!path || kubectl_is_staged() || own_program_linkage_of(path) != LINKAGE_NOT_BINARY)
        return true;
    error_hint(err, "put the real kubectl first on PATH, or leave out --detach");
    return error_set(err, "--detach runs a copy of kubectl in a pod, and '%s' is a script", path);
}

bool kubernetes_check_spec(const struct spec *spec, struct error *err)
{
    if (!spec->image || !*spec->image) {
        error_hint(err, "name one that has your programs, as in --image python:3.12");
        return error_set(err, "--on kubernetes needs an --image");
    }
    if (!spec->volumes.count) {
        error_hint(err, "name the claim that holds the working directory; " SEE_MANIFEST);
        return error_set(err, "--on kubernetes needs a --volume, which pods share with this host");
    }
    if (geteuid() == 0) {
        error_hint(err, "run snug as an ordinary user; in a pod, set securityContext.runAsUser");
        return error_set(err, "pods run as the user who runs snug, and that must not be root");
    }
    for (size_t i = 0; i < spec->submit_args.count; i++)
        if (!check_submit_arg(spec->submit_args.items[i], err))
            return false;
    return check_unused(spec, err) && check_paths(spec, err) &&
           (!spec->detach || check_detach(err));
}
