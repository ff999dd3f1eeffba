/* How slots depend on one another, and what can be checked of them without a task. */
#include <math.h>

#include "policy/size_slots.h"

struct checker {
    struct scope scope;
    struct slot *slots;
    const struct sizer_setup *setup;
    int *path; /* the slots being checked, outermost first */
    size_t depth;
    struct error *err;
};

/* The part that a part without a formula takes its default from, or -1. */
static int default_source(const struct spec *spec, int slot)
{
    if (slot == RESOURCE_GPUS && !spec->request[RESOURCE_GPUS].text)
        return RESOURCE_VRAM;
    return slot == RESOURCE_RANKS ? RESOURCE_NODES : -1;
}

void slot_mark_sources(const struct sizer *sizer, int slot, bool through_request, bool *marks)
{
    if (marks[slot] || (slot < SLOT_FIRST_NAMED && !through_request))
        return;
    marks[slot] = true;
    const struct formula *formula = sizer->slots[slot].formula;
    for (size_t i = 0; formula && i < formula->name_count; i++)
        slot_mark_sources(sizer, formula->names[i].slot, through_request, marks);
}

struct value slot_round(const struct slot *slot, struct value value, struct arena *arena)
{
    value = formula_expect(slot->formula, value, slot->unit, arena);
    if (value.kind == VALUE_FAULT || isnan(value.number))
        return value;
    double step = slot->unit == UNIT_BYTES ? MIB : 1;
    double rounded = ceil(units_snap(value.number / step)) * step;
    bool is_limit = str_equal(slot->name, "mem") || str_equal(slot->name, "time");
    struct value fault;
    if (value.number < 0) {
        fault = value_fault(arena, "%s is negative", slot->name);
        value_hint(arena, fault, "give it a floor with max() or clamp()");
    } else if (rounded == 0 && is_limit) {
        fault = value_fault(arena, "%s is zero", slot->name);
        value_hint(arena, fault, "add a base, as in max(..., %s); for no limit, write 'none'",
                   slot->unit == UNIT_BYTES ? "100M" : "1min");
    } else if (rounded > (slot->unit ? UNITS_MAX : INT32_MAX)) {
        fault = value_fault(arena, "%s is too large", slot->name);
        value_hint(arena, fault, "give it a ceiling with min() or clamp()");
    } else {
        return value_number(rounded, slot->unit);
    }
    return formula_blame(slot->formula, fault);
}

static struct value look_up_checked(struct scope *scope, int slot)
{
    return ((struct checker *)scope)->slots[slot].checked;
}

static void point_at_use(const struct checker *c, int user, int used)
{
    const struct formula *formula = c->slots[user].formula;
    for (size_t i = 0; formula && i < formula->name_count; i++)
        if (formula->names[i].slot == used)
            formula_point(formula, formula->names[i].at, formula->names[i].length, c->err);
}

static bool refuse_cycle(const struct checker *c, int slot)
{
    const char *name = c->slots[slot].name;
    AUTO(strbuf_free) struct strbuf cycle = {0};
    for (size_t i = 0; i < c->depth; i++) {
        if (!cycle.length && c->path[i] != slot)
            continue;
        strbuf_printf(&cycle, "%s -> ", c->slots[c->path[i]].name);
        point_at_use(c, c->path[i], i + 1 < c->depth ? c->path[i + 1] : slot);
    }
    if (c->setup->columns && task_find_column(c->setup->columns, name) >= 0)
        error_hint(c->err, "for the column of that name, write col.%s", name);
    return error_set(c->err, "'%s' depends on itself, in a cycle: %s%s", name, strbuf_text(&cycle),
                     name);
}

/* Refuses a request that depends on the tier or the device, since those are chosen from the
 * request. */
static bool check_before_routing(const struct checker *c, int part)
{
    const struct slot *slots = c->slots;
    const struct formula *formula = slots[part].formula;
    for (int late = SLOT_TIER_VRAM; late < SLOT_FIRST_NAMED; late++) {
        for (size_t i = 0; i < formula->name_count; i++) {
            if (!(slots[formula->names[i].slot].uses & 1U << late))
                continue;
            point_at_use(c, part, formula->names[i].slot);
            error_note(c->err, "that is a cycle: the %s is chosen from the request",
                       late == SLOT_TIER_VRAM ? "tier" : "device");
            error_hint(c->err, "use %s only in --require, or in a let for the command",
                       slots[late].name);
            return error_set(c->err, "%s cannot depend on %s", slots[part].name, slots[late].name);
        }
    }
    return true;
}

static struct value check_floor(const struct slot *let, const struct slot *floor,
                                struct arena *arena)
{
    if (value_same_dimension(let->checked, floor->checked))
        return floor->checked;
    if (let->checked.kind == VALUE_TEXT)
        return formula_blame(floor->formula,
                             value_fault(arena, "'%s' is text, and cannot shrink", let->name));
    return formula_blame(floor->formula, value_fault(arena, "the floor is %s, but '%s' is %s",
                                                     value_noun(floor->checked).text, let->name,
                                                     value_noun(let->checked).text));
}

static bool check_value(struct checker *c, int at)
{
    struct slot *slot = &c->slots[at];
    if (slot->height > FORMULA_MAX_HEIGHT) {
        formula_point(slot->formula, 0, 0, c->err);
        return error_set(c->err,
                         "with the names that it uses, the formula is deeper than the limit "
                         "of %s operations",
                         show_count(FORMULA_MAX_HEIGHT).text);
    }
    if (at <= SLOT_SPILL && !check_before_routing(c, at))
        return false;
    struct value value = formula_evaluate(slot->formula, &c->scope);
    if (at <= SLOT_SPILL)
        value = slot_round(slot, value, c->scope.arena);
    else if (slot->role == ROLE_REQUIRE)
        value = formula_expect(slot->formula, value, UNIT_NONE, c->scope.arena);
    else
        slot->checked = value;
    return value.kind != VALUE_FAULT || formula_error(value.fault, c->err);
}

static bool check_slot(struct checker *c, int at)
{
    struct slot *slots = c->slots, *slot = &slots[at];
    if (slot->height)
        return slot->height > 0 || refuse_cycle(c, at);
    slot->height = -1;
    c->path[c->depth++] = at;
    size_t count =
        slot->formula ? slot->formula->name_count : default_source(c->setup->spec, at) >= 0;
    int below = 0;
    for (size_t i = 0; i < count; i++) {
        int source =
            slot->formula ? slot->formula->names[i].slot : default_source(c->setup->spec, at);
        if (!check_slot(c, source))
            return false;
        slot->uses |= slots[source].uses;
        below = MAX(below, slots[source].formula ? slots[source].height : 0);
    }
    c->depth--;
    slot->height = below + (slot->formula ? slot->formula->height : 1);
    return !slot->formula || check_value(c, at);
}

bool slots_check(struct slot *slots, size_t count, const struct sizer_setup *setup,
                 struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(ptr_free) int *path = xcalloc(count, sizeof *path);
    struct checker checker = {
        .scope = {.lookup = look_up_checked, .arena = &arena, .checking = true},
        .slots = slots,
        .setup = setup,
        .path = path,
        .err = err,
    };
    for (size_t i = 0; i < count; i++)
        if (!check_slot(&checker, (int)i))
            return false;
    for (const struct slot *let = slots; let < slots + count; let++) {
        if (!let->floor)
            continue;
        struct value floor = check_floor(let, &slots[let->floor], &arena);
        if (floor.kind == VALUE_FAULT)
            return formula_error(floor.fault, err);
    }
    return true;
}
