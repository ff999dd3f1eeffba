#include "cli/sites.h"

#include <math.h>

#include "base/show.h"
#include "host/machine.h"
#include "scheduler/scheduler.h"
#include "settings/site_file.h"

bool sites_describe(const struct spec *spec, struct site *site, struct error *err)
{
    if (spec->on != ON_LOCAL)
        return scheduler_site(spec, site, err);
    struct machine machine;
    machine_read(&machine);
    site->source = str_dup(machine.mem_source);
    *ARRAY_PUSH(site->tiers, site->tier_count) =
        (struct tier){.name = str_dup("local"),
                      .cpus = machine.cpus,
                      .mem_bytes = machine.total_bytes / MIB * MIB,
                      .price = NAN};
    return true;
}

bool sites_find(const struct spec *spec, struct site *site, struct error *err)
{
    AUTO(str_free) char *path = site_file_find(spec->site);
    return path ? site_file_read(path, site, err) : sites_describe(spec, site, err);
}
