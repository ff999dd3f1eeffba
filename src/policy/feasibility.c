/* Says why a task cannot run: in one line for the tables, and in full for a refusal. */
#include "policy/feasibility.h"

enum { MAX_CAUSES_SHOWN = 3, MAX_FORMULA_SHOWN = 100 };

static const char *const nouns[RESOURCE_COUNT] = {"memory",     "time",  "cores", "GPUs",
                                                  "GPU memory", "ranks", "nodes"};

static struct shown show_part(enum resource which, int64_t amount)
{
    static const enum unit units[RESOURCE_COUNT] = {
        [RESOURCE_MEM] = UNIT_BYTES, [RESOURCE_TIME] = UNIT_SECONDS, [RESOURCE_VRAM] = UNIT_BYTES};
    AUTO(strbuf_free) struct strbuf text = {0};
    value_show(&text, value_number((double)amount, units[which]));
    struct shown out;
    snprintf(out.text, sizeof out.text, "%s", text.data);
    return out;
}

static struct shown show_size(int64_t bytes)
{
    return show_part(RESOURCE_MEM, bytes);
}

static void add_formula(struct strbuf *out, const struct formula *formula)
{
    size_t length = strlen(formula->text);
    for (size_t i = 0; i < MIN(length, MAX_FORMULA_SHOWN); i++)
        strbuf_putc(out, strchr("\r\n\t", formula->text[i]) ? ' ' : formula->text[i]);
    strbuf_puts(out, length > MAX_FORMULA_SHOWN ? "..." : "");
}

/* Finds a tier with enough of what the task is short of, and says in *why what rules it out. */
static const struct tier *find_barred(const struct sizing *sizing, struct route *why)
{
    enum resource which = sizing->route.short_of;
    struct request part = {0};
    if (which == RESOURCE_RANKS) /* how many fit depends on these */
        part = (struct request){.cpus = sizing->request.cpus, .nodes = sizing->request.nodes};
    request_set(&part, which, request_get(&sizing->request, which));
    struct routing routing = sizing->routing;
    struct site alone = {.tier_count = 1};
    routing.site = &alone;
    for (size_t i = 0; i < sizing->routing.site->tier_count; i++) {
        alone.tiers = &sizing->routing.site->tiers[i];
        if (route_find(&routing, &part, why) && !route_find(&routing, &sizing->request, why))
            return alone.tiers;
    }
    return NULL;
}

static char *describe_barred(const struct sizing *sizing)
{
    struct route why;
    const struct tier *tier = find_barred(sizing, &why);
    if (!tier)
        return NULL;
    return str_printf("tier '%s' has enough, but holds %s %s, not %s", tier->name,
                      resource_name(why.short_of), show_part(why.short_of, why.most).text,
                      show_part(why.short_of, request_get(&sizing->request, why.short_of)).text);
}

/* Whether every tier turned the task away for having no GPU. */
static bool lacks_gpu(const struct sizing *sizing)
{
    return sizing->route.short_of == RESOURCE_GPUS && sizing->route.most < 0;
}

static void add_shortfall(struct strbuf *out, const struct sizing *sizing)
{
    const struct route *route = &sizing->route;
    enum resource which = route->short_of;
    if (lacks_gpu(sizing)) {
        strbuf_printf(out, "asks for no GPU, but the site takes only jobs with one");
        return;
    }
    strbuf_printf(out, "needs %s %s, but ", resource_name(which),
                  show_part(which, request_get(&sizing->request, which)).text);
    AUTO(str_free) char *barred = describe_barred(sizing);
    if (barred)
        strbuf_printf(out, "no tier holds that and the rest of its request: %s", barred);
    else if (which == RESOURCE_GPUS && !route->most)
        strbuf_printf(out, "the site has no GPU");
    else if (which == RESOURCE_VRAM)
        strbuf_printf(out, "%s%s %s", route->over_cap ? "--max-vram" : "the largest card",
                      sizing->routing.may_spill ? " and --spill allow"
                      : route->over_cap         ? " is"
                                                : " has",
                      show_size(route->most).text);
    else
        strbuf_printf(out, "the site holds at most %s", show_part(which, route->most).text);
}

const char *feasibility_reason(const struct sizer *sizer, const struct worksheet *sheet,
                               struct sizing *sizing)
{
    AUTO(strbuf_free) struct strbuf out = {0}, names = {0};
    if (worksheet_unmet(sheet)) {
        const struct formula *formula = sizer->slots[worksheet_unmet(sheet)].formula;
        strbuf_puts(&out, "--require ");
        add_formula(&out, formula);
        worksheet_show_names(sheet, formula, &names);
        strbuf_printf(&out, " is false%s%s", names.length ? ": " : "", strbuf_text(&names));
    } else if (!sizing->route.tier_count) {
        add_shortfall(&out, sizing);
    }
    return arena_dup(&sizing->arena, out.data);
}

/* The tasks that fail one requirement, or are short of one resource. */
struct infeasible_group {
    int slot;
    size_t count;
    double gap;
    const struct planned *worst;
};

struct refusal {
    const struct sizer *sizer;
    const struct worklist *plan;
    const struct facts *facts;
    struct strvec fixes;
    struct error *err;
};

static struct worksheet *fill(const struct refusal *r, const struct planned *item,
                              struct sizing *sizing)
{
    struct sizer_query query = sizer_query_of(r->plan, item, r->facts);
    AUTO(error_clear) struct error ignored = {0};
    return worksheet_fill(r->sizer, &query, sizing, &ignored);
}

static void tally(const struct refusal *r, const struct planned *item,
                  struct infeasible_group *causes)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    struct worksheet *sheet = fill(r, item, &sizing);
    if (!sheet)
        return;
    enum resource which = sizing.route.short_of;
    int slot = worksheet_unmet(sheet) ?: (int)which;
    double gap = worksheet_unmet(sheet)
                     ? worksheet_gap(sheet)
                     : (double)(request_get(&sizing.request, which) - sizing.route.most);
    struct infeasible_group *cause = &causes[slot];
    if (!cause->count++ || gap > cause->gap)
        *cause = (struct infeasible_group){slot, cause->count, gap, item};
}

/* A line for the slot, after those for the names that it used. */
static void note_sources(struct refusal *r, const struct worksheet *sheet, int at, bool *noted)
{
    const struct slot *slot = &r->sizer->slots[at];
    const struct value *value = worksheet_value(sheet, at);
    if (noted[at] || !value)
        return;
    noted[at] = true;
    for (size_t i = 0; slot->formula && i < slot->formula->name_count; i++)
        note_sources(r, sheet, slot->formula->names[i].slot, noted);
    if (slot->role == ROLE_REQUIRE || (at <= SLOT_SPILL && !slot->formula && value->number == 0))
        return;
    AUTO(strbuf_free) struct strbuf line = {0};
    strbuf_printf(&line, "  %s = ", slot->name);
    value_show(&line, value_read(*value, UNIT_NONE));
    if (slot->formula && !formula_is_literal(slot->formula)) {
        strbuf_puts(&line, ", from ");
        add_formula(&line, slot->formula);
    }
    if (at < RESOURCE_COUNT && worksheet_was_lowered(sheet, at))
        strbuf_printf(&line, ", lowered to --max-%s", slot->name);
    error_note(r->err, "%s", line.data);
}

static void note_vram_sum(struct refusal *r, const struct sizing *sizing)
{
    const struct route *route = &sizing->route;
    const struct routing *routing = &sizing->routing;
    error_note(r->err, "  card    %s, the largest that it can have, on tier '%s'",
               route->tier_vram_bytes ? show_size(route->tier_vram_bytes).text : "of unknown size",
               routing->site->tiers[route->nearest].name);
    if (route->over_cap)
        error_note(r->err, "  cap     %s, from --max-vram",
                   show_size(routing->max_vram_bytes).text);
    if (routing->may_spill) {
        error_note(r->err, "  request %s of host memory",
                   sizing->request.mem_bytes ? show_size(sizing->request.mem_bytes).text
                                             : "no set amount");
        error_note(r->err, "  margin  %s", show_size(routing->margin_bytes).text);
        error_note(r->err, "  budget  %s = %s + max(0, request - margin)",
                   show_size(route->most).text, route->over_cap ? "cap" : "card");
    }
    error_note(r->err, "  need    %s, which is %s more", show_size(sizing->request.vram_bytes).text,
               show_size(sizing->request.vram_bytes - route->most).text);
}

static void note_sum(struct refusal *r, const struct sizing *sizing)
{
    const struct route *route = &sizing->route;
    enum resource which = route->short_of;
    struct reserve reserve = sizing->routing.reserve;
    int64_t reserved = which == RESOURCE_MEM    ? reserve.mem_bytes
                       : which == RESOURCE_TIME ? reserve.time_s
                                                : 0;
    if (!r->plan->site->tier_count || (which == RESOURCE_GPUS && !route->most))
        error_note(r->err, "  the site has none");
    else
        error_note(r->err, "  the most that it can have is %s, on tier '%s'",
                   show_part(which, route->most).text, r->plan->site->tiers[route->nearest].name);
    if (reserved)
        error_note(r->err, "  that is after the reserve of %s, which each job keeps for itself",
                   show_part(which, reserved).text);
}

/* " (it follows base and safety)": the lets that a setting is made from, or "". */
static char *show_lets(const struct sizer *sizer, int slot)
{
    AUTO(ptr_free) bool *marks = xcalloc(sizer->slot_count, sizeof *marks);
    AUTO(strvec_free) struct strvec lets = {0};
    slot_mark_sources(sizer, slot, true, marks);
    for (size_t i = SLOT_FIRST_NAMED; i < sizer->slot_count; i++)
        if (marks[i] && sizer->slots[i].role == ROLE_LET)
            strvec_push(&lets, sizer->slots[i].name);
    AUTO(str_free) char *list = strvec_join(&lets, ", ");
    return lets.count ? str_printf(" (--let %s)", list) : str_dup("");
}

static void fix_by_spilling(struct refusal *r, const struct sizing *sizing)
{
    const struct routing *routing = &sizing->routing;
    int64_t spill = route_spill_bytes(routing, &sizing->request);
    int64_t beyond =
        (sizing->request.vram_bytes - (sizing->route.most - spill) + MIB - 1) / MIB * MIB;
    if (!routing->may_spill) {
        strvec_take(
            &r->fixes,
            str_printf(
                "let it spill to host memory: --spill MARGIN, with --mem at least MARGIN + %s",
                show_size_flag(beyond).text));
        return;
    }
    struct request larger = sizing->request;
    larger.mem_bytes = routing->margin_bytes + beyond;
    int64_t cap = r->sizer->setup.caps.mem_bytes;
    AUTO(str_free)
    char *mem_lets = show_lets(r->sizer, RESOURCE_MEM),
         *margin_lets = show_lets(r->sizer, SLOT_SPILL);
    struct route route;
    if (route_find(routing, &larger, &route))
        strvec_take(&r->fixes,
                    str_printf("raise %s to %s%s",
                               !cap || cap >= larger.mem_bytes ? "--mem" : "--max-mem and --mem",
                               show_size_flag(larger.mem_bytes).text, mem_lets));
    else
        error_note(r->err, "  no tier has the %s of host memory that would close the gap",
                   show_size(larger.mem_bytes).text);
    int64_t margin = (sizing->request.mem_bytes - beyond) / MIB * MIB;
    if (sizing->request.mem_bytes >= beyond)
        strvec_take(&r->fixes, str_printf("lower --spill to %s%s",
                                          margin ? show_size_flag(margin).text : "0", margin_lets));
}

static void fix_by_lowering(struct refusal *r, const struct route *route)
{
    enum resource which = route->short_of;
    int64_t most = route->most;
    AUTO(str_free) char *lets = show_lets(r->sizer, (int)which);
    AUTO(str_free) char *count = str_printf("%lld", (long long)most);
    struct shown flag =
        which == RESOURCE_TIME ? show_time_flag(most) : show_size_flag(most / MIB * MIB);
    bool is_count = which > RESOURCE_TIME && which != RESOURCE_VRAM;
    if (is_count || most >= (which == RESOURCE_TIME ? 1 : MIB))
        strvec_take(&r->fixes,
                    str_printf("if it can do with less, lower --%s to %s%s", resource_name(which),
                               is_count ? count : flag.text, lets));
}

static void fix_by_spreading(struct refusal *r, const struct sizing *sizing)
{
    const struct tier *tier = &r->plan->site->tiers[sizing->route.nearest];
    int64_t each = sizing->route.most / request_nodes(&sizing->request);
    if (tier->max_nodes == 1)
        strvec_push(&r->fixes, "use several nodes of a cluster, with --on and --nodes");
    else if (sizing->route.short_of == RESOURCE_RANKS && each > 0)
        strvec_take(&r->fixes, str_printf("spread the ranks over more nodes, with --nodes %lld",
                                          (long long)((sizing->request.ranks + each - 1) / each)));
}

static void fix_shortfall(struct refusal *r, const struct sizing *sizing)
{
    struct route why;
    if (sizing->route.over_cap)
        strvec_take(&r->fixes, str_printf("raise --max-vram to %s",
                                          show_size_flag(sizing->request.vram_bytes).text));
    if (find_barred(sizing, &why))
        fix_by_lowering(r, &why);
    if (sizing->route.short_of == RESOURCE_VRAM)
        fix_by_spilling(r, sizing);
    if (sizing->route.short_of == RESOURCE_RANKS || sizing->route.short_of == RESOURCE_NODES)
        fix_by_spreading(r, sizing);
    fix_by_lowering(r, &sizing->route);
}

static void explain(struct refusal *r, const struct infeasible_group *cause)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    AUTO(ptr_free) bool *noted = xcalloc(r->sizer->slot_count, sizeof *noted);
    AUTO(strbuf_free) struct strbuf head = {0};
    const struct worksheet *sheet = fill(r, cause->worst, &sizing);
    if (!sheet)
        return;
    bool is_unmet = worksheet_unmet(sheet);
    const struct formula *formula = r->sizer->slots[cause->slot].formula;
    const char *s = cause->count == 1 ? "s" : "";
    if (!is_unmet && lacks_gpu(&sizing)) {
        error_note(r->err, "%s ask%s for no GPU, and tier '%s' takes only jobs with one",
                   show_count((int64_t)cause->count).text, s,
                   r->plan->site->tiers[sizing.route.nearest].name);
        strvec_push(&r->fixes, "add --gpus 1, or use another --partition");
        return;
    }
    AUTO(str_free) char *barred = is_unmet ? NULL : describe_barred(&sizing);
    if (is_unmet) {
        strbuf_printf(&head, "fail%s --require ", s);
        add_formula(&head, formula);
    } else {
        strbuf_printf(&head, "need%s more %s than %s", s, nouns[cause->slot],
                      sizing.route.over_cap ? "--max-vram allows"
                      : barred              ? "the tiers that hold the rest offer"
                                            : "any tier offers");
    }
    error_note(r->err, "%s %s%s '%s':", show_count((int64_t)cause->count).text, head.data,
               cause->count == 1 ? "; it is" : "; the worst is",
               r->plan->tasks->items[cause->worst->task].id);
    note_sources(r, sheet, cause->slot, noted);
    if (is_unmet) {
        AUTO(str_free) char *lets = show_lets(r->sizer, cause->slot);
        strvec_take(&r->fixes,
                    str_printf("relax the requirement, which is from %s%s", formula->where, lets));
        return;
    }
    if (cause->slot == RESOURCE_VRAM && sizing.routing.may_spill) {
        note_sources(r, sheet, RESOURCE_MEM, noted);
        note_sources(r, sheet, SLOT_SPILL, noted);
    }
    (cause->slot == RESOURCE_VRAM ? note_vram_sum : note_sum)(r, &sizing);
    if (barred)
        error_note(r->err, "  %s", barred);
    fix_shortfall(r, &sizing);
}

static int by_count(const void *left, const void *right)
{
    const struct infeasible_group *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : a->slot - b->slot;
}

void sizer_refuse(const struct sizer *sizer, const struct worklist *plan, const struct facts *facts,
                  struct error *err)
{
    struct refusal r = {sizer, plan, facts, .err = err};
    AUTO(ptr_free) struct infeasible_group *causes = xcalloc(sizer->slot_count, sizeof *causes);
    size_t rest = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (!plan->items[i].feasible) {
            tally(&r, &plan->items[i], causes);
            rest++;
        }
    }
    error_write_what(err, "%s of %s task%s in '%s' %s infeasible on %s",
                     show_count((int64_t)rest).text, show_count((int64_t)plan->count).text,
                     plural((int64_t)plan->count), plan->spec->name, rest == 1 ? "is" : "are",
                     plan->site->source ? plan->site->source : "the site");
    qsort(causes, sizer->slot_count, sizeof *causes, by_count);
    for (size_t i = 0; i < MAX_CAUSES_SHOWN && causes[i].count; i++) {
        explain(&r, &causes[i]);
        rest -= causes[i].count;
    }
    if (rest)
        error_note(err, "%s more for other reasons, which 'snug plan --json' lists",
                   show_count((int64_t)rest).text);
    error_note(err, "nothing was started");
    strvec_push(
        &r.fixes,
        "leave such tasks out with --infeasible skip, or try them anyway with --infeasible run");
    AUTO(str_free) char *fixes = strvec_join(&r.fixes, ",\nor ");
    error_hint(err, "%s", fixes);
    strvec_free(&r.fixes);
}
