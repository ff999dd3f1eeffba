/* Compiles a campaign's formulas together: declares the slots, binds names, checks dimensions. */
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "policy/size_slots.h"

static const struct {
    const char *name;
    enum unit unit;
} built_ins[SLOT_FIRST_NAMED] = {
    [RESOURCE_MEM] = {"mem", UNIT_BYTES},
    [RESOURCE_TIME] = {"time", UNIT_SECONDS},
    [RESOURCE_CPUS] = {"cpus", UNIT_NONE},
    [RESOURCE_GPUS] = {"gpus", UNIT_NONE},
    [RESOURCE_VRAM] = {"vram", UNIT_BYTES},
    [RESOURCE_RANKS] = {"ranks", UNIT_NONE},
    [RESOURCE_NODES] = {"nodes", UNIT_NONE},
    [SLOT_SPILL] = {"spill", UNIT_BYTES},
    [SLOT_INPUT] = {"input", UNIT_NONE},
    [SLOT_SIZE] = {"size", UNIT_BYTES},
    [SLOT_LINES] = {"lines", UNIT_NONE},
    [SLOT_RECORDS] = {"records", UNIT_NONE},
    [SLOT_RESIDUES] = {"residues", UNIT_NONE},
    [SLOT_TIER_VRAM] = {"tier_vram", UNIT_BYTES},
    [SLOT_GPU_MEMORY] = {"gpu_memory", UNIT_BYTES},
    [SLOT_SPILL_FRACTION] = {"spill_fraction", UNIT_NONE},
};

static const char *const placeholders[] = {"id",         "attempt", "out",   "row",
                                           "checkpoint", "mem_mb",  "mem_gb"};

/* The slot of a built-in name, or -1. The spill margin has a slot, but formulas cannot name it. */
static int find_built_in(const char *name)
{
    for (int i = 0; i < SLOT_FIRST_NAMED; i++)
        if (i != SLOT_SPILL && str_equal(built_ins[i].name, name))
            return i;
    return -1;
}

/* Whether a user's let, probe or column of the same name takes the built-in name's place. */
static bool yields_to_user(int slot)
{
    return slot == RESOURCE_RANKS || slot == RESOURCE_NODES;
}

static int find_named(const struct sizer *sizer, const char *name)
{
    uint32_t at = map_get(&sizer->index, name);
    return at == MAP_MISSING ? -1 : (int)at;
}

static int find_column(const struct sizer *sizer, const char *name)
{
    return sizer->setup.columns ? task_find_column(sizer->setup.columns, name) : -1;
}

static struct slot *add_slot(struct sizer *sizer, const char *name, enum slot_role role)
{
    struct slot *slot = ARRAY_PUSH(sizer->slots, sizer->slot_count);
    *slot =
        (struct slot){.name = name, .role = role, .checked = {.kind = VALUE_ANY, .number = NAN}};
    return slot;
}

static bool parse_into(struct slot *slot, const struct setting *setting, struct error *err)
{
    slot->formula = formula_parse(setting->text, slot->name, setting->where, slot->unit, err);
    return slot->formula;
}

bool sizer_learns_by_default(const struct spec *spec, const struct caps *caps, enum resource which)
{
    return which == RESOURCE_MEM
               ? caps->mem_bytes > 0
               : which == RESOURCE_TIME && caps->time_s > 0 && spec->on != ON_LOCAL;
}

static bool declare_part(struct sizer *sizer, int which, struct error *err)
{
    const struct spec *spec = sizer->setup.spec;
    const struct setting *setting = which == SLOT_SPILL ? &spec->spill : &spec->request[which];
    struct slot *slot = &sizer->slots[which];
    if (!setting->text) {
        slot->is_auto = sizer_learns_by_default(spec, &sizer->setup.caps, which);
        return true;
    }
    if (strcasecmp(setting->text, "auto") == 0) {
        slot->is_auto = true;
        if (which == RESOURCE_MEM || which == RESOURCE_TIME)
            return true;
        error_where(err, "%s", setting->where);
        return error_set(err, "%s cannot be 'auto': only mem and time are learned", slot->name);
    }
    /* A margin of 0 still spills. */
    if (units_is_none(setting->text) && !(which == SLOT_SPILL && strchr(setting->text, '0')))
        return true;
    return parse_into(slot, setting, err);
}

static bool check_new_name(const struct sizer *sizer, const struct setting *setting,
                           struct error *err)
{
    const char *name = setting->name;
    bool taken = find_built_in(name) >= 0 && !yields_to_user(find_built_in(name));
    for (size_t i = 0; i < ARRAY_LEN(placeholders); i++)
        taken |= str_equal(placeholders[i], name);
    if (formula_is_name(name) && !taken && find_named(sizer, name) < 0)
        return true;
    error_where(err, "%s", setting->where);
    if (!formula_is_name(name)) {
        error_hint(err, "a name is letters, digits and _, and does not start with a digit");
        return error_set(err, "'%s' cannot be a name", name);
    }
    error_hint(err, "choose another name, such as 'my_%s'", name);
    return error_set(err, "'%s' is %s", name, taken ? "a built-in name" : "both a let and a probe");
}

static bool declare_named(struct sizer *sizer, const struct settings *list, enum slot_role role,
                          struct error *err)
{
    for (const struct setting *s = list->items; list->count && s < list->items + list->count; s++) {
        if (!check_new_name(sizer, s, err))
            return false;
        map_add(&sizer->index, s->name, (uint32_t)sizer->slot_count);
        strvec_push(&sizer->names, s->name);
        struct slot *slot = add_slot(sizer, s->name, role);
        if (role == ROLE_LET && !parse_into(slot, s, err))
            return false;
    }
    return true;
}

static bool is_placeholder(const struct spec *spec, const char *name)
{
    AUTO(str_free) char *braced = str_printf("{%s}", name);
    const struct strvec *lists[] = {&spec->command, &spec->expect, &spec->checkpoint};
    const char *texts[] = {spec->check, spec->checkpoint_check, spec->collect_file};
    bool found = false;
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            found = found || strstr(lists[i]->items[j], braced);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        found = found || (texts[i] && strstr(texts[i], braced));
    for (size_t i = 0; i < spec->env.count; i++)
        found = found || strstr(spec->env.items[i].text, braced);
    return found;
}

/* {gpu_memory} and its kin work as if a let of that name stood for them. */
static bool declare_device_placeholders(struct sizer *sizer, struct error *err)
{
    for (int i = SLOT_TIER_VRAM; i < SLOT_FIRST_NAMED; i++) {
        const char *name = built_ins[i].name;
        if (!is_placeholder(sizer->setup.spec, name))
            continue;
        strvec_push(&sizer->names, name);
        struct slot *slot = add_slot(sizer, name, ROLE_LET);
        if (!(slot->formula = formula_parse(name, name, "a placeholder", UNIT_NONE, err)))
            return false;
    }
    return true;
}

static bool declare_floor(struct sizer *sizer, const struct setting *shrink, struct error *err)
{
    int let = find_named(sizer, shrink->name);
    if (let < 0 || sizer->slots[let].role != ROLE_LET) {
        struct nearest search = {.typed = shrink->name};
        for (size_t i = 0; i < sizer->setup.spec->lets.count; i++)
            nearest_offer(&search, sizer->names.items[i]);
        error_where(err, "%s", shrink->where);
        if (search.best)
            error_hint(err, "did you mean '%s'?", search.best);
        else
            error_hint(err, "give its first value with --let %s=FORMULA", shrink->name);
        return error_set(err, "'%s' cannot shrink, because it is not a let", shrink->name);
    }
    sizer->slots[let].floor = (int)sizer->slot_count;
    return parse_into(add_slot(sizer, shrink->name, ROLE_FLOOR), shrink, err);
}

static bool declare(struct sizer *sizer, struct error *err)
{
    const struct spec *spec = sizer->setup.spec;
    if (spec->lets.count + spec->probes.count + spec->require.count + spec->shrink.count >
        SIZER_MAX_NAMES)
        return error_set(err, "more lets, probes, requirements and floors than the limit of %s",
                         show_count(SIZER_MAX_NAMES).text);
    for (int i = 0; i < SLOT_FIRST_NAMED; i++) {
        struct slot *slot = add_slot(sizer, built_ins[i].name, ROLE_BUILT_IN);
        slot->unit = built_ins[i].unit;
        slot->uses = 1U << i;
        if (i != SLOT_INPUT)
            slot->checked = value_number(NAN, slot->unit);
        if (i <= SLOT_SPILL && !declare_part(sizer, i, err))
            return false;
    }
    bool ok = declare_named(sizer, &spec->lets, ROLE_LET, err) &&
              declare_named(sizer, &spec->probes, ROLE_PROBE, err) &&
              declare_device_placeholders(sizer, err);
    for (size_t i = 0; ok && i < spec->require.count; i++)
        ok = parse_into(add_slot(sizer, "require", ROLE_REQUIRE), &spec->require.items[i], err);
    for (size_t i = 0; ok && i < spec->shrink.count; i++)
        ok = declare_floor(sizer, &spec->shrink.items[i], err);
    return ok;
}

/* The slot of a name, or -1 if a table's column takes it: a row has no input to measure, so its
 * columns may be called size, lines and so on. */
static int find_unless_column(const struct sizer *sizer, const char *name)
{
    int slot = find_built_in(name);
    if (slot >= SLOT_INPUT && slot <= SLOT_RESIDUES && sizer->setup.spec->table &&
        find_column(sizer, name) >= 0)
        return -1;
    if (yields_to_user(slot) && (find_named(sizer, name) >= 0 || find_column(sizer, name) >= 0))
        slot = -1;
    return slot >= 0 ? slot : find_named(sizer, name);
}

static int find_column_slot(const struct sizer *sizer, int column)
{
    for (size_t i = SLOT_FIRST_NAMED; i < sizer->slot_count; i++)
        if (sizer->slots[i].role == ROLE_COLUMN && sizer->slots[i].column == column)
            return (int)i;
    return -1;
}

static int find_slot(struct sizer *sizer, const char *name)
{
    int slot = find_unless_column(sizer, name), column = slot < 0 ? find_column(sizer, name) : -1;
    if (column < 0)
        return slot;
    slot = find_column_slot(sizer, column);
    if (slot >= 0)
        return slot;
    add_slot(sizer, sizer->setup.columns->items[column], ROLE_COLUMN)->column = column;
    return (int)sizer->slot_count - 1;
}

/* How a formula refers to a column. */
static char *spell_column(const struct sizer *sizer, const char *column)
{
    if (!formula_is_name(column))
        return str_printf("col.\"%s\"", column);
    return str_printf("%s%s", find_unless_column(sizer, column) < 0 ? "" : "col.", column);
}

static bool refuse_name(const struct sizer *sizer, const struct formula *formula,
                        const struct formula_name *name, struct error *err)
{
    enum { MAX_LISTED = 20 };
    AUTO(strvec_free) struct strvec known = {0};
    strvec_extend(&known, &sizer->names);
    for (size_t i = 0; sizer->setup.columns && i < sizer->setup.columns->count; i++)
        strvec_take(&known, spell_column(sizer, sizer->setup.columns->items[i]));
    for (int i = SLOT_INPUT; i < SLOT_FIRST_NAMED + RESOURCE_COUNT; i++)
        strvec_push(&known, built_ins[i % SLOT_FIRST_NAMED].name);
    struct nearest search = {.typed = name->text};
    for (size_t i = 0; i < known.count; i++)
        nearest_offer(&search, known.items[i]);
    if (!search.best && str_starts(name->text, "col.")) {
        search.typed += strlen("col.");
        for (size_t i = 0; i < known.count; i++)
            nearest_offer(&search, known.items[i]);
    }
    AUTO(str_free)
    char *some = strvec_join(&(struct strvec){known.items, MIN(known.count, MAX_LISTED)}, ", ");
    if (search.best)
        error_hint(err, "did you mean '%s'?", search.best);
    else
        error_hint(err,
                   "define it with --let or --probe, or put text in double quotes\n"
                   "the names are %s%s",
                   some, known.count > MAX_LISTED ? ", ..." : "");
    formula_point(formula, name->at, name->length, err);
    return error_set(err, "unknown name '%.60s'", name->text);
}

static void want_measure(struct sizer *sizer, struct measure what)
{
    for (size_t i = 0; i < sizer->measure_count; i++)
        if (sizer->measures[i].kind == what.kind &&
            str_equal(sizer->measures[i].pattern, what.pattern))
            return;
    if (!measure_is_bytes(what.kind))
        *ARRAY_PUSH(sizer->measures, sizer->measure_count) = what;
}

static bool bind(struct sizer *sizer, struct formula *formula, struct error *err)
{
    for (size_t i = 0; i < formula->name_count; i++) {
        int slot = formula->names[i].slot = find_slot(sizer, formula->names[i].text);
        if (slot < 0)
            return refuse_name(sizer, formula, &formula->names[i], err);
        sizer->slots[slot].is_used = true;
        if (slot >= SLOT_SIZE && slot <= SLOT_RESIDUES)
            want_measure(sizer, (struct measure){.kind = (enum measure_kind)(slot - SLOT_SIZE)});
    }
    for (size_t i = 0; i < formula->measure_count; i++)
        want_measure(sizer, formula->measures[i]);
    return true;
}

static void add_feature(struct sizer *sizer, int source, char *name)
{
    size_t count = sizer->feature_names.count;
    *ARRAY_PUSH(sizer->features, count) = source;
    strvec_take(&sizer->feature_names, name);
}

static void list_features(struct sizer *sizer)
{
    const struct spec *spec = sizer->setup.spec;
    unsigned unsettled = USES_DEVICE | 1U << SLOT_TIER_VRAM;
    for (int i = 0; i < RESOURCE_COUNT; i++)
        unsettled |= (unsigned)sizer->slots[i].is_auto << i;
    if (!spec->table)
        add_feature(sizer, SLOT_SIZE, str_dup("size"));
    if (!spec->table && !spec->inputs.count)
        add_feature(sizer, SLOT_INPUT, str_dup("input"));
    for (size_t i = 0; i < sizer->names.count; i++)
        if (!(sizer->slots[SLOT_FIRST_NAMED + i].uses & unsettled))
            add_feature(sizer, SLOT_FIRST_NAMED + (int)i, str_dup(sizer->names.items[i]));
    for (size_t i = 0; sizer->setup.columns && i < sizer->setup.columns->count; i++)
        add_feature(sizer, -1 - (int)i, spell_column(sizer, sizer->setup.columns->items[i]));
}

static bool compile(struct sizer *sizer, struct error *err)
{
    if (!declare(sizer, err))
        return false;
    for (size_t i = 0; i < sizer->slot_count; i++)
        if (sizer->slots[i].formula && !bind(sizer, sizer->slots[i].formula, err))
            return false;
    if (!slots_check(sizer->slots, sizer->slot_count, &sizer->setup, err))
        return false;
    /* A name that only other formulas use may be missing, if they do without it. */
    for (size_t i = 0; i < sizer->names.count; i++) {
        struct slot *slot = &sizer->slots[SLOT_FIRST_NAMED + i];
        slot->is_placeholder = is_placeholder(sizer->setup.spec, slot->name);
        slot->is_needed = !slot->is_used || slot->is_placeholder;
    }
    list_features(sizer);
    return true;
}

struct sizer *sizer_open(const struct sizer_setup *setup, struct error *err)
{
    struct sizer *sizer = xcalloc(1, sizeof *sizer);
    sizer->setup = *setup;
    struct caps *caps = &sizer->setup.caps;
    caps->mem_bytes = MAX(caps->mem_bytes, 0);
    caps->time_s = MAX(caps->time_s, 0);
    caps->vram_bytes = MAX(caps->vram_bytes, 0);
    if (compile(sizer, err))
        return sizer;
    sizer_close(sizer);
    return NULL;
}

void sizer_close(struct sizer *sizer)
{
    if (!sizer)
        return;
    for (size_t i = 0; i < sizer->slot_count; i++)
        formula_free(sizer->slots[i].formula);
    free(sizer->slots);
    strvec_free(&sizer->names);
    strvec_free(&sizer->feature_names);
    map_free(&sizer->index);
    free(sizer->features);
    free(sizer->measures);
    free(sizer);
}

const struct measure *sizer_measures(const struct sizer *sizer, size_t *count)
{
    *count = sizer->measure_count;
    return sizer->measures;
}

const struct strvec *sizer_names(const struct sizer *sizer)
{
    return &sizer->names;
}

const struct strvec *sizer_feature_names(const struct sizer *sizer)
{
    return &sizer->feature_names;
}

bool sizer_is_auto(const struct sizer *sizer, enum resource which)
{
    return sizer->slots[which].is_auto;
}

void sizer_reach(const struct sizer *sizer, const char *name, struct strvec *names)
{
    int slot = find_named(sizer, name);
    AUTO(ptr_free) bool *marks = xcalloc(sizer->slot_count, sizeof *marks);
    if (slot >= 0)
        slot_mark_sources(sizer, slot, false, marks);
    for (size_t i = 0; i < sizer->names.count; i++)
        if (marks[SLOT_FIRST_NAMED + i] && !strvec_has(names, sizer->names.items[i]))
            strvec_push(names, sizer->names.items[i]);
}

static bool is_made_from(const struct slot *slot, const bool *marks)
{
    for (size_t i = 0; slot->formula && i < slot->formula->name_count; i++)
        if (marks[slot->formula->names[i].slot] && formula_uses_value(slot->formula, i))
            return true;
    return slot->role == ROLE_PROBE;
}

void sizer_names_from_input(const struct sizer *sizer, struct strvec *names)
{
    AUTO(ptr_free) bool *marks = xcalloc(sizer->slot_count, sizeof *marks);
    marks[SLOT_INPUT] = true;
    for (bool found = true; found;) {
        found = false;
        for (size_t i = 0; i < sizer->names.count; i++) {
            size_t slot = SLOT_FIRST_NAMED + i;
            if (marks[slot] || !is_made_from(&sizer->slots[slot], marks))
                continue;
            found = marks[slot] = true;
            strvec_push(names, sizer->names.items[i]);
        }
    }
}

static bool is_in_by(const struct spec *spec, const struct slot *slot)
{
    AUTO(str_free) char *placeholder = str_printf("{%s}", slot->name);
    return spec->by && strcasestr(spec->by, placeholder);
}

static bool differs_by_member(const struct spec *spec, const struct slot *slot, const bool *marks)
{
    bool differs = slot->role == ROLE_PROBE ||
                   (!spec->gather.count &&
                    (slot->role == ROLE_COLUMN || (slot->formula && slot->formula->measure_count)));
    for (size_t i = 0; slot->formula && i < slot->formula->name_count; i++)
        differs |= marks[slot->formula->names[i].slot];
    return differs && slot->name && !is_in_by(spec, slot);
}

void sizer_names_of_members(const struct sizer *sizer, struct strvec *names)
{
    const struct spec *spec = sizer->setup.spec;
    AUTO(ptr_free) bool *marks = xcalloc(sizer->slot_count, sizeof *marks);
    for (int slot = SLOT_INPUT; slot <= (spec->gather.count ? SLOT_INPUT : SLOT_RESIDUES); slot++)
        marks[slot] = true;
    for (bool found = true; found;) {
        found = false;
        for (size_t slot = SLOT_FIRST_NAMED; slot < sizer->slot_count; slot++)
            if (!marks[slot] && differs_by_member(spec, &sizer->slots[slot], marks))
                found = marks[slot] = true;
    }
    for (size_t i = 0; i < sizer->names.count; i++)
        if (marks[SLOT_FIRST_NAMED + i])
            strvec_push(names, sizer->names.items[i]);
}

unsigned sizer_moves(const struct sizer *sizer, const char *name)
{
    int source = find_named(sizer, name);
    if (source < 0)
        source = str_equal(name, "spill") ? SLOT_SPILL : find_unless_column(sizer, name);
    if (source < 0)
        source = find_column_slot(sizer, find_column(sizer, name));
    AUTO(ptr_free) bool *marks = xcalloc(sizer->slot_count, sizeof *marks);
    unsigned moves = 0;
    for (int i = 0; source >= 0 && i < (int)sizer->slot_count; i++) {
        const struct slot *slot = &sizer->slots[i];
        unsigned bit = i <= SLOT_SPILL              ? (unsigned)(i != source) << i
                       : slot->role == ROLE_REQUIRE ? MOVES_REQUIRE
                       : slot->is_placeholder       ? MOVES_COMMAND
                                                    : 0;
        if (!(bit & ~moves))
            continue;
        memset(marks, 0, sizer->slot_count);
        slot_mark_sources(sizer, i, true, marks);
        moves |= marks[source] ? bit : 0;
    }
    return moves;
}
