#include "plan/fact_cache.h"

#include "input/measure.h"
#include "plan/probe.h"

struct fact_cache {
    struct measurer *measurer;
    struct prober *prober;
    char *measures_path, *probes_path;
    bool is_loaded;
};

struct fact_cache *fact_cache_open(const struct spec *spec, const struct pairs *identity,
                                   const struct tasklist *tasks, const struct sizer *sizer,
                                   const struct container *container, const char *spool_dir,
                                   struct error *err)
{
    struct fact_cache *self = xmalloc(sizeof *self);
    *self = (struct fact_cache){
        .measurer = measurer_new(tasks, spool_dir),
        .measures_path = str_printf("%s/%s/measures.cache", spec->dir, spec->name),
        .probes_path = str_printf("%s/%s/probes.cache", spec->dir, spec->name)};
    size_t count = 0, added = 0;
    const struct measure *wanted = sizer_measures(sizer, &count);
    while (added < count && measurer_want(self->measurer, wanted[added], err))
        added++;
    if (added == count &&
        (self->prober = prober_open(spec, identity, tasks, container, spool_dir, err)))
        return self;
    fact_cache_close(self);
    return NULL;
}

void fact_cache_close(struct fact_cache *self)
{
    if (!self)
        return;
    prober_close(self->prober);
    measurer_free(&self->measurer);
    free(self->measures_path);
    free(self->probes_path);
    free(self);
}

static bool get_measure(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct fact_cache *self = context;
    return measurer_get(self->measurer, path, what, value, err);
}

static bool get_probe(void *context, const struct task *task, const char *name, const char **text,
                      struct error *err)
{
    const struct fact_cache *self = context;
    return prober_get(self->prober, task, name, text, err);
}

struct facts fact_cache_facts(struct fact_cache *self)
{
    return (struct facts){get_measure, get_probe, self};
}

void fact_cache_load(struct fact_cache *self)
{
    if (self->is_loaded)
        return;
    measurer_load(self->measurer, self->measures_path);
    prober_load(self->prober, self->probes_path);
    self->is_loaded = true;
}

void fact_cache_save(struct fact_cache *self)
{
    AUTO(error_clear) struct error ignored = {0};
    measurer_save(self->measurer, self->measures_path, &ignored);
    prober_save(self->prober, self->probes_path, &ignored);
}

bool fact_cache_probe(struct fact_cache *self, const uint32_t *positions, size_t count, int *signal,
                      struct error *err)
{
    fact_cache_load(self);
    return prober_run(self->prober, positions, count, signal, err);
}
