#include "policy/worksheet.h"

#include <math.h>

#include "base/json.h"

struct worksheet {
    struct scope scope;
    const struct sizer *sizer;
    struct sizer_query query;
    struct slot_value {
        struct value value;
        bool known;
    } * entries;
    int64_t site_most[RESOURCE_COUNT]; /* what the site leaves for it; 0: no bound */
    bool pays_reserve[RESOURCE_COUNT]; /* that bound cuts what the user asked for */
    bool lowered[RESOURCE_COUNT];
    struct sizing *sizing;
    int unmet; /* the slot of a requirement that is false, or 0 */
};

static struct value recall(struct worksheet *sheet, int at);

static struct value lacking(struct worksheet *sheet, const char *what, const char *hint)
{
    struct value fault = value_fault(sheet->scope.arena, "%s", what);
    fault.fault->hint = hint;
    return value_missing(fault);
}

static struct value measure(struct scope *scope, const char *path, struct measure what)
{
    struct worksheet *sheet = (struct worksheet *)scope;
    const struct facts *facts = sheet->query.facts;
    if (!path && sheet->query.task->kind == TASK_GATHER)
        return measure_is_bytes(what.kind)
                   ? value_number((double)sheet->query.task->size_bytes, UNIT_BYTES)
                   : lacking(sheet, "a gather has no one file to measure",
                             "use size, which is that of all the members' results");
    what.piece = path ? NULL : sheet->query.task->piece;
    path = path ? path : sheet->query.task->input;
    if (!path)
        return lacking(
            sheet, "there is no input file to measure",
            sheet->query.task->cells
                ? "name the column that holds the path, as in size(path)"
                : "give snug exec the file with --input FILE, or name it, as in size(\"a.bam\")");
    struct error err = {0};
    double number;
    if (!facts->measure(facts->context, path, what, &number, &err))
        return value_missing(value_from_error(scope->arena, &err));
    return value_number(number, measure_is_bytes(what.kind) ? UNIT_BYTES : UNIT_NONE);
}

static struct value read_text(struct worksheet *sheet, const struct slot *slot)
{
    const struct sizer_query *query = &sheet->query;
    struct arena *arena = sheet->scope.arena;
    struct error err = {0};
    const char *text = "";
    if (slot->role == ROLE_COLUMN && query->task->cells)
        text = query->task->cells[slot->column];
    if (slot->role == ROLE_PROBE &&
        !query->facts->probe(query->facts->context, query->task, slot->name, &text, &err))
        return value_missing(value_from_error(arena, &err));
    if (*text)
        return value_cell(text);
    struct value fault = slot->role == ROLE_COLUMN
                             ? value_fault(arena, "column '%s' is empty", slot->name)
                             : value_fault(arena, "probe '%s' printed nothing", slot->name);
    return value_missing(value_hint(arena, fault, "default(x, fallback) covers a missing value"));
}

/* The value of a part with no formula. 0 is no limit. */
static struct value default_part(struct worksheet *sheet, enum resource which, int64_t cap)
{
    const struct sizer *sizer = sheet->sizer;
    const struct slot *slot = &sizer->slots[which];
    bool said_none = sizer->setup.spec->request[which].text && !slot->is_auto;
    if (which == RESOURCE_GPUS && !said_none) {
        struct value vram = recall(sheet, RESOURCE_VRAM);
        return vram.kind == VALUE_FAULT ? vram : value_number(vram.number > 0, UNIT_NONE);
    }
    if (which == RESOURCE_RANKS)
        return recall(sheet, RESOURCE_NODES);
    int64_t learned = which == RESOURCE_MEM ? (sheet->query.auto_mem_bytes + MIB - 1) / MIB * MIB
                                            : sheet->query.auto_time_s;
    int64_t amount = slot->is_auto && learned > 0 ? (cap ? MIN(learned, cap) : learned) : cap;
    return value_number((double)amount, slot->unit);
}

static struct value first_part(struct worksheet *sheet, enum resource which)
{
    const struct slot *slot = &sheet->sizer->slots[which];
    const struct caps *caps = &sheet->sizer->setup.caps;
    int64_t cap = which == RESOURCE_MEM    ? caps->mem_bytes
                  : which == RESOURCE_TIME ? caps->time_s
                                           : 0;
    struct value value =
        slot->formula
            ? slot_round(slot, formula_evaluate(slot->formula, &sheet->scope), sheet->scope.arena)
            : default_part(sheet, which, cap);
    if (value.kind == VALUE_FAULT)
        return value;
    sheet->lowered[which] = cap && value.number > (double)cap;
    if (sheet->lowered[which])
        value.number = (double)cap;
    if (sheet->site_most[which])
        value.number = fmin(value.number, (double)sheet->site_most[which]);
    return value;
}

static struct value part(struct worksheet *sheet, enum resource which)
{
    const struct request *given = sheet->query.request;
    struct value value =
        given ? value_number((double)request_get(given, which), sheet->sizer->slots[which].unit)
              : first_part(sheet, which);
    if (value.kind != VALUE_FAULT &&
        (which == RESOURCE_CPUS || which == RESOURCE_RANKS || which == RESOURCE_NODES))
        value.number = fmax(value.number, 1);
    return value;
}

static struct value let(struct worksheet *sheet, const struct slot *slot)
{
    struct value value = formula_evaluate(slot->formula, &sheet->scope);
    const char *shrunk =
        slot->floor && sheet->query.shrunk ? pairs_get(sheet->query.shrunk, slot->name) : NULL;
    if (shrunk && value_is_number(value)) {
        value.number = strtod(shrunk, NULL);
        value.is_cell = false;
    }
    return value;
}

static struct value device_fact(struct worksheet *sheet, int at)
{
    const struct sizing *sizing = sheet->sizing;
    const char *hint = "default(x, fallback) gives a value for where there is none";
    if (at == SLOT_TIER_VRAM && !sizing->route.tier_vram_bytes)
        return lacking(sheet, "there is no tier_vram: the task goes to no card of a known size",
                       hint);
    if (at == SLOT_TIER_VRAM)
        return value_number((double)sizing->route.tier_vram_bytes, UNIT_BYTES);
    if (!sizing->gpu_memory_bytes)
        return lacking(sheet,
                       sizing->request.gpus ? "the size of the GPU is not known"
                                            : "the task has no GPU",
                       hint);
    return at == SLOT_GPU_MEMORY ? value_number((double)sizing->gpu_memory_bytes, UNIT_BYTES)
                                 : value_number(fmax(sizing->spill_fraction, 1), UNIT_NONE);
}

static struct value work_out(struct worksheet *sheet, int at)
{
    const struct slot *slot = &sheet->sizer->slots[at];
    const char *input = sheet->query.task->input;
    if (slot->role == ROLE_COLUMN || slot->role == ROLE_PROBE)
        return read_text(sheet, slot);
    if (slot->role == ROLE_REQUIRE)
        return formula_expect(slot->formula, let(sheet, slot), UNIT_NONE, sheet->scope.arena);
    if (slot->role != ROLE_BUILT_IN)
        return let(sheet, slot);
    if (at < RESOURCE_COUNT)
        return part(sheet, (enum resource)at);
    if (at == SLOT_SPILL)
        return slot->formula ? slot_round(slot, let(sheet, slot), sheet->scope.arena)
                             : value_number(0, UNIT_BYTES);
    if (at == SLOT_INPUT)
        return input ? value_cell(input)
                     : lacking(sheet, "there is no input", "use a column's name");
    if (at <= SLOT_RESIDUES)
        return measure(&sheet->scope, NULL,
                       (struct measure){.kind = (enum measure_kind)(at - SLOT_SIZE)});
    return device_fact(sheet, at);
}

static struct value recall(struct worksheet *sheet, int at)
{
    struct slot_value *entry = &sheet->entries[at];
    if (!entry->known)
        *entry = (struct slot_value){work_out(sheet, at), true};
    return entry->value;
}

static struct value look_up(struct scope *scope, int at)
{
    struct worksheet *sheet = (struct worksheet *)scope;
    struct value value = recall(sheet, at);
    if (value.kind == VALUE_FAULT && !value.fault->formula) {
        /* Each use places its own copy, so that the caret is on the use that mattered. */
        value.fault = memcpy(arena_alloc(scope->arena, sizeof *value.fault), value.fault,
                             sizeof *value.fault);
    } else if (at <= RESOURCE_TIME && value.kind != VALUE_FAULT && value.number == 0) {
        return at == RESOURCE_MEM
                   ? lacking(sheet, "mem has no limit", "give --mem or --max-mem")
                   : lacking(sheet, "time has no limit", "give --time or --max-time");
    }
    return value;
}

void worksheet_show_names(const struct worksheet *sheet, const struct formula *formula,
                          struct strbuf *out)
{
    const char *separator = "";
    for (size_t i = 0; formula && i < formula->name_count; i++) {
        const struct slot_value *entry = &sheet->entries[formula->names[i].slot];
        if (!entry->known || entry->value.kind == VALUE_FAULT)
            continue;
        strbuf_printf(out, "%s%s = ", separator, formula->names[i].text);
        value_show(out, value_read(entry->value, formula->setting));
        separator = ", ";
    }
}

static bool fail(const struct worksheet *sheet, const struct fault *fault, struct error *err)
{
    const struct task *task = sheet->query.task;
    const char *table = sheet->sizer->setup.spec->table;
    AUTO(strbuf_free) struct strbuf names = {0};
    formula_error(fault, err);
    worksheet_show_names(sheet, fault->formula, &names);
    if (names.length)
        error_note(err, "where %s", names.data);
    if (task->kind == TASK_ROW && table && task->line)
        return error_set(err, "row '%s' (line %u of %s): %s", task->id, task->line, table,
                         fault->what);
    return error_set(err, "task '%s': %s", task->id, fault->what);
}

static void begin(struct worksheet *sheet, const struct sizer *sizer,
                  const struct sizer_query *query, struct sizing *sizing)
{
    *sizing = (struct sizing){.request.cpus = 1, .route.price = NAN};
    *sheet = (struct worksheet){
        .scope = {.lookup = look_up, .measure = measure, .arena = &sizing->arena},
        .sizer = sizer,
        .query = *query,
        .sizing = sizing,
    };
    sheet->entries = arena_alloc(&sizing->arena, sizer->slot_count * sizeof *sheet->entries);
}

/* Clears the ranks and nodes of a task that is no MPI task. Returns a fault, or NULL. */
static const struct fault *check_ranks(struct worksheet *sheet)
{
    const struct slot *slots = sheet->sizer->slots;
    struct request *request = &sheet->sizing->request;
    if (!slots[RESOURCE_RANKS].formula && !slots[RESOURCE_NODES].formula)
        request->ranks = request->nodes = 0;
    if (request->nodes <= request->ranks || !slots[RESOURCE_NODES].formula)
        return NULL;
    struct arena *arena = sheet->scope.arena;
    struct value fault =
        value_fault(arena, "%d nodes are more than its ranks, %d", request->nodes, request->ranks);
    value_hint(arena, fault,
               "--ranks counts the ranks on all nodes; --nodes may use min(ranks, N)");
    return formula_blame(slots[RESOURCE_NODES].formula, fault).fault;
}

/* Sets the request and its route. Returns the first fault, or NULL. */
static const struct fault *route_request(struct worksheet *sheet)
{
    const struct sizer *sizer = sheet->sizer;
    struct sizing *sizing = sheet->sizing;
    const struct fault *fault = NULL;
    sizing->routing = (struct routing){.site = sizer->setup.site,
                                       .reserve = sizer->setup.reserve,
                                       .may_spill = sizer->slots[SLOT_SPILL].formula,
                                       .max_vram_bytes = sizer->setup.caps.vram_bytes};
    for (int i = 0; i <= SLOT_SPILL; i++) {
        struct value value = recall(sheet, i);
        if (value.kind == VALUE_FAULT)
            fault = fault ? fault : value.fault;
        else if (i == SLOT_SPILL)
            sizing->routing.margin_bytes = (int64_t)value.number;
        else
            request_set(&sizing->request, (enum resource)i, (int64_t)value.number);
    }
    if (!sizing->request.gpus)
        sizing->request.vram_bytes = 0;
    fault = fault ? fault : check_ranks(sheet);
    if (!fault)
        route_find(&sizing->routing, &sizing->request, &sizing->route);
    return fault;
}

/* Lowers a part to what the site holds, and returns whether it did. That is allowed only if a cap
 * or learning set the part, since it is then no need of the task's. */
static bool lower_to_site(struct worksheet *sheet)
{
    const struct route *route = &sheet->sizing->route;
    enum resource which = route->short_of;
    if (route->tier_count || sheet->query.request || which > RESOURCE_TIME ||
        sheet->sizer->slots[which].formula || sheet->site_most[which] ||
        route->most < (which == RESOURCE_MEM ? MIB : 1))
        return false;
    sheet->site_most[which] = which == RESOURCE_MEM ? route->most / MIB * MIB : route->most;
    memset(sheet->entries, 0, sheet->sizer->slot_count * sizeof *sheet->entries);
    return true;
}

/* A request for a whole node's memory, or a partition's whole time, gives up the job's reserve. */
static bool make_room_for_reserve(struct worksheet *sheet)
{
    const struct sizing *sizing = sheet->sizing;
    struct request asked = sizing->request, most;
    for (int i = RESOURCE_MEM; i <= RESOURCE_TIME; i++)
        if (!sheet->sizer->slots[i].formula) /* lower_to_site sees to that part */
            request_set(&asked, i, 0);
    if (sheet->query.request || !route_make_room(&sizing->routing, &asked, &sizing->route, &most))
        return false;
    most.mem_bytes = most.mem_bytes / MIB * MIB;
    for (int i = RESOURCE_MEM; i <= RESOURCE_TIME; i++) {
        sheet->pays_reserve[i] = request_get(&most, i) > 0;
        if (sheet->pays_reserve[i])
            sheet->site_most[i] = request_get(&most, i);
    }
    memset(sheet->entries, 0, sheet->sizer->slot_count * sizeof *sheet->entries);
    return true;
}

static void settle_device(struct worksheet *sheet)
{
    struct sizing *sizing = sheet->sizing;
    int64_t share = sheet->query.gpu_share_bytes, total = sheet->query.gpu_total_bytes;
    if (sheet->query.predict_device && sizing->request.gpus) {
        total = sizing->route.tier_vram_bytes;
        /* A scheduler's job has its cards whole. */
        share =
            total && sheet->sizer->setup.spec->on != ON_LOCAL ? total : sizing->request.vram_bytes;
    }
    sizing->gpu_memory_bytes = share && total ? MIN(share, total) : MAX(share, total);
    if (total && sizing->routing.may_spill) {
        double beyond = (double)route_spill_bytes(&sizing->routing, &sizing->request);
        sizing->spill_fraction = round((1 + beyond / (double)total) * 1000) / 1000;
    }
}

/* Whether it waits for a device that the site does not describe. */
static bool is_unforeseen(const struct worksheet *sheet, const struct slot *slot)
{
    const struct sizing *sizing = sheet->sizing;
    if (!sheet->query.predict_device || !sizing->request.gpus || sizing->route.tier_vram_bytes)
        return false;
    return slot->uses & (sizing->gpu_memory_bytes ? 1U << SLOT_SPILL_FRACTION : USES_DEVICE);
}

/* Sets `unmet`, and returns the first fault of anything that the task needs, or NULL. */
static const struct fault *check_needs(struct worksheet *sheet)
{
    const struct fault *fault = NULL;
    for (size_t i = SLOT_FIRST_NAMED; i < sheet->sizer->slot_count; i++) {
        const struct slot *slot = &sheet->sizer->slots[i];
        bool is_require = slot->role == ROLE_REQUIRE;
        if (!(slot->is_needed || is_require || slot->role == ROLE_FLOOR) ||
            is_unforeseen(sheet, slot))
            continue;
        struct value value = recall(sheet, (int)i);
        bool unrouted = sheet->query.predict_device && !sheet->sizing->route.tier_count &&
                        slot->uses & (USES_DEVICE | 1U << SLOT_TIER_VRAM);
        if (value.kind == VALUE_FAULT && !fault && !unrouted)
            fault = value.fault;
        if (value.kind != VALUE_FAULT && is_require && value.number == 0 && !sheet->unmet)
            sheet->unmet = (int)i;
    }
    return fault;
}

static bool fill(struct worksheet *sheet, const struct sizer *sizer,
                 const struct sizer_query *query, struct sizing *sizing, struct error *err)
{
    begin(sheet, sizer, query, sizing);
    const struct fault *fault = route_request(sheet);
    while (!fault && lower_to_site(sheet))
        fault = route_request(sheet);
    if (!fault && make_room_for_reserve(sheet))
        fault = route_request(sheet);
    while (!fault && lower_to_site(sheet))
        fault = route_request(sheet);
    settle_device(sheet);
    const struct fault *later = check_needs(sheet);
    fault = fault ? fault : later;
    /* A requirement guards the formulas: a task that it leaves out needs no request. */
    bool left_out = sheet->unmet && sizer->setup.spec->infeasible != INFEASIBLE_RUN;
    return !fault || left_out || fail(sheet, fault, err);
}

struct worksheet *worksheet_fill(const struct sizer *sizer, const struct sizer_query *query,
                                 struct sizing *sizing, struct error *err)
{
    struct worksheet sheet;
    if (!fill(&sheet, sizer, query, sizing, err))
        return NULL;
    return memcpy(arena_alloc(&sizing->arena, sizeof sheet), &sheet, sizeof sheet);
}

int worksheet_unmet(const struct worksheet *sheet)
{
    return sheet->unmet;
}

double worksheet_gap(struct worksheet *sheet)
{
    return formula_gap(sheet->sizer->slots[sheet->unmet].formula, &sheet->scope);
}

const struct value *worksheet_value(const struct worksheet *sheet, int slot)
{
    const struct slot_value *entry = &sheet->entries[slot];
    return entry->known && entry->value.kind != VALUE_FAULT ? &entry->value : NULL;
}

bool worksheet_was_lowered(const struct worksheet *sheet, enum resource which)
{
    return sheet->lowered[which];
}

struct sizer_query sizer_query_of(const struct worklist *plan, const struct planned *item,
                                  const struct facts *facts)
{
    return (struct sizer_query){.task = &plan->tasks->items[item->task],
                                .facts = facts,
                                .request =
                                    item->resumed || item->is_combined ? &item->request : NULL,
                                .auto_mem_bytes = item->request.mem_bytes,
                                .auto_time_s = item->request.time_s,
                                .predict_device = true};
}

bool sizer_plan(const struct sizer *sizer, const struct sizer_query *query, struct planned *planned,
                struct error *err)
{
    struct sizer_query ahead = *query;
    ahead.predict_device = true;
    AUTO(sizing_free) struct sizing sizing = {0};
    struct worksheet sheet;
    if (!fill(&sheet, sizer, &ahead, &sizing, err))
        return false;
    planned->request = sizing.request;
    planned->feasible = sizing.route.tier_count && !sheet.unmet;
    planned->mem_lowered = sheet.lowered[RESOURCE_MEM];
    planned->time_lowered = sheet.lowered[RESOURCE_TIME];
    planned->pays_reserve = (uint8_t)(sheet.pays_reserve[RESOURCE_MEM] << RESOURCE_MEM |
                                      sheet.pays_reserve[RESOURCE_TIME] << RESOURCE_TIME);
    planned->resumed = query->request;
    return true;
}

/* Whether a value is passed on as it was written. A cell that only passes through may be a name, a
 * version or a seed: 70B, 1.10, 007, or more digits than a double holds. */
static bool keeps_its_text(const struct slot *slot, struct value value)
{
    return value.is_cell && !slot->floor &&
           (slot->checked.kind == VALUE_ANY || !value.text[strspn(value.text, "0123456789")]);
}

static void describe(struct worksheet *sheet, int at, struct sized_value *out)
{
    const struct slot *slot = &sheet->sizer->slots[at];
    out->name = slot->name;
    struct value value = value_read(recall(sheet, at), UNIT_NONE);
    if (value.kind == VALUE_FAULT || is_unforeseen(sheet, slot))
        return;
    bool as_text = !value_is_number(value) || keeps_its_text(slot, value);
    out->is_number =
        value_is_number(value) && (!as_text || json_is_number(value.text, strlen(value.text)));
    /* No program takes part of a byte, but a coefficient may be less than one. */
    bool is_size = value.number >= KIB && value_has_unit(value, UNIT_BYTES);
    out->number = is_size ? floor(units_snap(value.number)) : value.number;
    out->text = as_text ? value.text : value_digits(sheet->scope.arena, out->number);
    if (slot->floor && out->is_number) {
        struct value least = recall(sheet, slot->floor);
        out->may_shrink = value_is_number(least);
        out->floor = least.number;
    }
}

void worksheet_list_values(struct worksheet *sheet)
{
    struct sizing *sizing = sheet->sizing;
    sizing->value_count = sheet->sizer->names.count;
    sizing->values = arena_alloc(&sizing->arena, sizing->value_count * sizeof *sizing->values);
    for (size_t i = 0; i < sizing->value_count; i++)
        describe(sheet, SLOT_FIRST_NAMED + (int)i, &sizing->values[i]);
}

void sizing_free(struct sizing *sizing)
{
    arena_free(&sizing->arena);
}

static struct value feature_value(struct worksheet *sheet, size_t feature)
{
    const char *const *cells = sheet->query.task->cells;
    int source = sheet->sizer->features[feature];
    if (source == SLOT_SIZE) /* nobody asked for terabytes of gzip to be unpacked */
        return measure(&sheet->scope, NULL, (struct measure){.kind = MEASURE_DISK_SIZE});
    return value_read(source >= 0 ? recall(sheet, source)
                                  : value_cell(cells ? cells[-1 - source] : ""),
                      UNIT_NONE);
}

void sizer_features(const struct sizer *sizer, const struct task *task, const struct facts *facts,
                    double *values)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    struct worksheet sheet;
    begin(&sheet, sizer, &(struct sizer_query){.task = task, .facts = facts}, &sizing);
    for (size_t i = 0; i < sizer->feature_names.count; i++) {
        struct value value = feature_value(&sheet, i);
        values[i] = value_is_number(value) ? value.number : NAN;
    }
}

static void add_divisor(struct strbuf *out, const char *unit, float power)
{
    if (power != 0)
        strbuf_printf(out, "/%s", unit);
    if (power != 0 && power != 1)
        strbuf_printf(out, "^%g", power);
}

char *sizer_feature_as_number(const struct sizer *sizer, size_t feature, const struct task *task,
                              const struct facts *facts)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    struct worksheet sheet;
    begin(&sheet, sizer, &(struct sizer_query){.task = task, .facts = facts}, &sizing);
    struct value value = feature_value(&sheet, feature);
    if (value.kind != VALUE_NUMBER && sizer->features[feature] >= 0)
        value = sizer->slots[sizer->features[feature]].checked;
    struct strbuf out = {0};
    bool is_packed =
        sizer->features[feature] == SLOT_SIZE && task->input && measure_unpacks(task->input);
    strbuf_puts(&out, is_packed ? "disk_size()" : sizer->feature_names.items[feature]);
    add_divisor(&out, "1B", value.bytes);
    add_divisor(&out, "1s", value.seconds);
    return strbuf_take(&out);
}
