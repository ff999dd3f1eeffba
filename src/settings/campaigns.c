#include "settings/campaigns.h"

#include <unistd.h>

#include "base/text.h"
#include "os/file.h"
#include "settings/campaign_file.h"
#include "settings/merge.h"
#include "settings/option.h"
#include "settings/overrides.h"

#define DEFAULT_FILE "snug.yaml"

struct campaigns {
    const struct invocation *call;
    const char *path;
    struct campaign_file file;
    struct layer inputs; /* a command line's operands */
    size_t *order;       /* positions in the file */
    size_t count;
};

/* A campaign of the file, while they are put in order. */
struct vertex {
    const char *name;
    bool chosen;
    enum { UNSEEN, ON_PATH, PLACED } state;
};

static bool merge(const struct campaigns *c, const struct section *section, bool has_gpu,
                  struct spec *spec, struct error *err)
{
    const struct section *defaults = &c->file.defaults;
    AUTO(layer_free) struct layer overrides = {0};
    if (section && !overrides_add(&overrides, &c->call->flags.sets,
                                  layer_find(&section->keys, "name")->value.text, err))
        return false;
    const struct layer *layers[] = {
        &defaults->keys,
        has_gpu ? &defaults->on_gpu : &defaults->on_cpu,
        section ? &section->keys : NULL,
        section ? has_gpu ? &section->on_gpu : &section->on_cpu : NULL,
        &c->inputs,
        &c->call->layer,
        &overrides,
    };
    return merge_layers(layers, ARRAY_LEN(layers), spec, err);
}

static bool open_command_line(struct campaigns *c, struct error *err)
{
    const struct strvec *operands = &c->call->operands;
    const struct option_row *inputs = option_find("inputs");
    for (size_t i = 0; i < operands->count; i++) {
        if (!*operands->items[i])
            return error_set(err, "an INPUT is empty");
        layer_add(&c->inputs, inputs, NULL, operands->items[i], "INPUT");
    }
    c->count = 1;
    AUTO(spec_free) struct spec spec = {0};
    return merge(c, NULL, false, &spec, err);
}

static size_t find_campaign(const struct campaigns *c, const struct vertex *all, const char *name)
{
    for (size_t i = 0; i < c->file.count; i++)
        if (str_equal(all[i].name, name))
            return i;
    for (size_t i = 0; i < c->file.count; i++)
        if (str_equal(c->file.campaigns[i].key, name))
            return i;
    return SIZE_MAX;
}

static bool refuse_operand(const struct campaigns *c, const struct vertex *all, const char *name,
                           struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    struct nearest near = {.typed = name};
    for (size_t i = 0; i < c->file.count; i++) {
        strvec_push(&names, all[i].name);
        nearest_offer(&near, all[i].name);
    }
    AUTO(str_free) char *list = strvec_join(&names, ", ");
    error_note(err, "it has: %s", list);
    if (near.best)
        error_hint(err, "did you mean '%s'?", near.best);
    else if (str_ends(name, ".yaml") || str_ends(name, ".yml"))
        error_hint(err, "name a YAML file with -f: -f %s", name);
    else if (!args_hint_dashes(c->call, err))
        error_hint(err, "to run a command on inputs instead, end the line with -- COMMAND");
    return error_set(err, "'%s' has no campaign '%s'", c->path, name);
}

/* The operands choose; without any, so does a --name that the file has. */
static bool choose(const struct campaigns *c, struct vertex *all, struct error *err)
{
    const struct strvec *operands = &c->call->operands;
    const char *name = c->call->spec.name;
    size_t named = name ? find_campaign(c, all, name) : SIZE_MAX, chosen = 0;
    for (size_t i = 0; i < operands->count; i++) {
        size_t index = find_campaign(c, all, operands->items[i]);
        if (index == SIZE_MAX)
            return refuse_operand(c, all, operands->items[i], err);
        all[index].chosen = true;
    }
    for (size_t i = 0; i < c->file.count; i++) {
        all[i].chosen |= !operands->count && (named == SIZE_MAX || named == i);
        chosen += all[i].chosen;
    }
    if (!name || chosen == 1)
        return true;
    error_hint(err, "choose one: snug %s %s --name %s", c->call->argv[1], all[0].name, name);
    return error_set(err, "--name would give %zu campaigns one name", chosen);
}

/* Puts a campaign after those that it follows, depth first, so that the order written is kept
 * wherever `after` allows. A name that the file lacks may be a campaign that the run directory has.
 * */
static bool place(struct campaigns *c, struct vertex *all, size_t index, struct error *err)
{
    static const char *const keys[] = {"after", "gather"};
    const struct section *section = &c->file.campaigns[index];
    if (all[index].state == PLACED)
        return true;
    if (all[index].state == ON_PATH) {
        error_where(err, "%s", section->where);
        error_hint(err, "remove one 'after' or 'gather' from the cycle");
        return error_set(err, "campaigns wait for each other in a cycle, through '%s'",
                         all[index].name);
    }
    all[index].state = ON_PATH;
    for (size_t k = 0; k < ARRAY_LEN(keys); k++) {
        const struct layer *layer =
            layer_find(&section->keys, keys[k]) ? &section->keys : &c->file.defaults.keys;
        for (size_t i = 0; i < layer->count; i++) {
            const struct layer_entry *entry = &layer->items[i];
            if (!str_equal(entry->option->key, keys[k]) || !entry->value.text)
                continue;
            size_t before = find_campaign(c, all, entry->value.text);
            if (before != SIZE_MAX && !place(c, all, before, err)) {
                error_note(err, "'%s' comes after '%s'", all[index].name, all[before].name);
                return false;
            }
        }
    }
    all[index].state = PLACED;
    if (all[index].chosen)
        *ARRAY_PUSH(c->order, c->count) = index;
    return true;
}

/* Paths are relative to the working directory. Say so to whoever expected the file's own. */
static bool check_path(const struct campaigns *c, const char *path, struct error *err)
{
    if (!path)
        return true;
    AUTO(str_free) char *fixed = str_ndup(path, strcspn(path, "*?["));
    if (strlen(fixed) < strlen(path))
        str_set(&fixed, path_dir(fixed));
    AUTO(str_free) char *dir = path_dir(c->path);
    AUTO(str_free) char *beside = path_join(dir, fixed);
    if (access(fixed, F_OK) == 0 || access(beside, F_OK) != 0)
        return true;
    error_note(err, "paths in a YAML file are relative to the working directory, as flags are");
    error_hint(err, "'%s' exists: run snug from '%s'", beside, dir);
    return error_set(err, "there is no '%s' here", path);
}

static bool check_campaign(const struct campaigns *c, const struct section *section,
                           struct error *err)
{
    AUTO(spec_free) struct spec spec = {0};
    if (!merge(c, section, false, &spec, err))
        return false;
    if (!spec.command.count && !spec.python) {
        error_where(err, "%s", section->where);
        error_hint(err, "add 'command:', or 'python:'");
        return error_set(err, "the campaign '%s' has no command", spec.name);
    }
    for (size_t i = 0; i < spec.inputs.count && !spec.after.count; i++)
        if (!check_path(c, spec.inputs.items[i], err))
            return false;
    return check_path(c, spec.site, err) && (spec.after.count || check_path(c, spec.table, err));
}

static bool name_vertices(const struct campaigns *c, struct vertex *all, struct error *err)
{
    for (size_t i = 0; i < c->file.count; i++) {
        const struct setting *name = &layer_find(&c->file.campaigns[i].keys, "name")->value;
        for (size_t j = 0; j < i; j++)
            if (str_equal(all[j].name, name->text)) {
                error_where(err, "%s", name->where);
                return error_set(err, "two campaigns are named '%s'", name->text);
            }
        all[i].name = name->text;
    }
    return true;
}

static bool open_file(struct campaigns *c, struct error *err)
{
    AUTO(document_free) struct document document = {0};
    if (!document_read(&document, c->path, err) || !campaign_file_read(&document, &c->file, err))
        return false;
    AUTO(ptr_free) struct vertex *all = xcalloc(c->file.count, sizeof *all);
    if (!name_vertices(c, all, err) || !choose(c, all, err))
        return false;
    for (size_t i = 0; i < c->file.count; i++)
        if (!place(c, all, i, err))
            return false;
    for (size_t i = 0; i < c->count; i++)
        if (!check_campaign(c, &c->file.campaigns[c->order[i]], err))
            return false;
    return true;
}

static bool refuse_no_command(const struct invocation *call, struct error *err)
{
    const char *command = call->argv[1], *first = call->operands.count ? *call->operands.items : "";
    if (str_ends(first, ".yaml") || str_ends(first, ".yml"))
        error_hint(err, "name a YAML file with -f: snug %s -f %s", command, first);
    else if (!call->operands.count && access("snug.yml", F_OK) == 0)
        error_hint(err, "rename snug.yml, or name it: snug %s -f snug.yml", command);
    else if (!args_hint_dashes(call, err))
        error_hint(err, "the command goes after --, as in: snug %s %s-- COMMAND...", command,
                   str_equal(command, "exec") ? "" : "INPUT... ");
    if (str_equal(command, "exec"))
        return error_set(err, "there is no command to run");
    return error_set(err, "there is no command to run, and no " DEFAULT_FILE " here");
}

static bool open_source(struct campaigns *c, struct error *err)
{
    const struct invocation *call = c->call;
    c->path = call->flags.file;
    if (c->path && call->spec.command.count) {
        error_hint(err, "leave out -f to run this command, or put it in the file as 'command:'");
        return error_set(err, "-f and a command after '--' cannot be given together");
    }
    if (c->path)
        return open_file(c, err);
    if (call->spec.command.count || call->spec.python)
        return open_command_line(c, err);
    if (str_equal(call->argv[1], "exec") || access(DEFAULT_FILE, F_OK) != 0)
        return refuse_no_command(call, err);
    c->path = DEFAULT_FILE;
    return open_file(c, err);
}

static bool check_overrides(const struct campaigns *c, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    for (size_t i = 0; i < c->file.count; i++)
        strvec_push(&names, layer_find(&c->file.campaigns[i].keys, "name")->value.text);
    return overrides_check(&c->call->flags.sets, &names, err);
}

struct campaigns *campaigns_open(const struct invocation *call, struct error *err)
{
    struct campaigns *campaigns = xcalloc(1, sizeof *campaigns);
    campaigns->call = call;
    if (!open_source(campaigns, err) || !check_overrides(campaigns, err))
        campaigns_close(&campaigns);
    return campaigns;
}

size_t campaigns_count(const struct campaigns *campaigns)
{
    return campaigns->count;
}

void campaigns_spec(const struct campaigns *campaigns, size_t index, bool site_has_gpu,
                    struct spec *spec)
{
    AUTO(error_clear) struct error none = {0};
    merge(campaigns, campaigns->path ? &campaigns->file.campaigns[campaigns->order[index]] : NULL,
          site_has_gpu, spec, &none);
}

static bool adapts(const struct section *section)
{
    return section->on_gpu.count || section->on_cpu.count;
}

bool campaigns_adapts_to_gpu(const struct campaigns *campaigns, size_t index)
{
    return campaigns->path && (adapts(&campaigns->file.defaults) ||
                               adapts(&campaigns->file.campaigns[campaigns->order[index]]));
}

void campaigns_close(struct campaigns **campaigns)
{
    if (!*campaigns)
        return;
    campaign_file_free(&(*campaigns)->file);
    layer_free(&(*campaigns)->inputs);
    free((*campaigns)->order);
    free(STEAL(*campaigns));
}
