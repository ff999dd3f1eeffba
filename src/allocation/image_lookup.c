#include "allocation/image_lookup.h"

#include "allocation/job_ids.h"
#include "allocation/trial_job.h"
#include "os/file.h"
#include "scheduler/image_pin.h"

struct image_lookup {
    void (*notice)(void *context, const char *text);
    void *context;
    char *question; /* the image and cluster that `answer` holds for, or NULL */
    struct image_pin answer;
    int signal;
};

struct image_lookup *image_lookup_new(void (*notice)(void *context, const char *text),
                                      void *context)
{
    struct image_lookup *self = xmalloc(sizeof *self);
    *self = (struct image_lookup){notice, .context = context};
    return self;
}

void image_lookup_free(struct image_lookup *self)
{
    if (!self)
        return;
    free(self->question);
    image_pin_free(&self->answer);
    free(self);
}

int image_lookup_signal(const struct image_lookup *self)
{
    return self->signal;
}

/* Takes `text`. */
static void tell(const struct image_lookup *self, char *text)
{
    self->notice(self->context, text);
    free(text);
}

static bool is_in_use(const struct spec *spec, const struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    struct scheduler scheduler;
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->liveness != LIVENESS_OVER)
            return true;
    return scheduler_open_for(&scheduler, spec, &ignored) &&
           job_ids_any_may_run(&scheduler, ledger);
}

/* The digest of `id`, under the repository of `name`. A node reports an image under any name by
 * which it has ever pulled it, perhaps another user's. */
static char *in_own_repository(const char *name, const char *id)
{
    const char *digest = strchr(id, '@'), *last = path_base(name);
    int length = (int)(last - name) + (int)strcspn(last, ":");
    return digest ? str_printf("%.*s%s", length, name, digest) : str_dup(id);
}

/* A node's own copy may be older than what the registry gave before, so it comes last. */
static bool look_up(struct image_lookup *self, const struct spec *spec, const struct site *site,
                    const struct image_pin *pinned, const char *question, struct error *err)
{
    AUTO(trial_image_free) struct trial_image pulled = {.asks_registry = true}, kept = {0};
    tell(self, str_printf("%s: looking up the image '%s'", spec->name, spec->image));
    bool answered =
        trial_job_find_image(spec, site, &pulled, err) &&
        (pulled.id || pinned->is_from_registry || trial_job_find_image(spec, site, &kept, err));
    self->signal = pulled.signal ?: kept.signal;
    if (!answered)
        return false;
    str_set(&self->question, pulled.id || kept.id ? str_dup(question) : NULL);
    str_set(&self->answer.id,
            pulled.id ? in_own_repository(spec->image, pulled.id) : str_dup(kept.id ?: pinned->id));
    self->answer.is_from_registry = !kept.id;
    if (!pulled.id)
        tell(self, str_printf("warning: the cluster cannot ask the registry about '%s', so tasks "
                              "run in the image that %s",
                              spec->image, kept.id ? "a node has" : "it named last time"));
    return true;
}

bool image_lookup_pin(struct image_lookup *self, const struct spec *spec, const struct site *site,
                      const struct ledger *ledger, bool *is_new, struct error *err)
{
    if (!image_pin_is_needed(spec))
        return true;
    AUTO(image_pin_free) struct image_pin pinned = image_pin_read(spec);
    AUTO(str_free) char *cluster = scheduler_cluster_of(spec);
    AUTO(str_free) char *question = str_printf("%s %s", spec->image, cluster ?: "");
    if (pinned.id && is_in_use(spec, ledger))
        return true;
    if (!str_equal(question, self->question) && !look_up(self, spec, site, &pinned, question, err))
        return false;
    *is_new = !str_equal(self->answer.id, pinned.id);
    if (*is_new && pinned.id)
        tell(self, str_printf("%s: the image '%s' has changed, so earlier results are stale",
                              spec->name, spec->image));
    return !*is_new || image_pin_write(spec, &self->answer, err);
}
