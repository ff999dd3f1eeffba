/* The lines on where each setting came from and what it affects, and the warning about caps. */
#include "base/show.h"
#include "report/plan.h"
#include "report/terminal.h"

enum { MAX_FORMULA_SHOWN = 120 };

static void add_moves(struct strbuf *line, unsigned moves, const char *otherwise)
{
    AUTO(strvec_free) struct strvec parts = {0};
    for (int i = 0; i < RESOURCE_COUNT; i++)
        if (moves & 1U << i)
            strvec_push(&parts, resource_name((enum resource)i));
    if (moves & MOVES_SPILL)
        strvec_push(&parts, "the spill margin");
    if (moves & MOVES_REQUIRE)
        strvec_push(&parts, "a requirement");
    if (moves & MOVES_COMMAND)
        strvec_push(&parts, "the command");
    strbuf_puts(line, parts.count ? ": affects " : otherwise);
    for (size_t i = 0; i < parts.count; i++)
        strbuf_printf(line, "%s%s", !i ? "" : i + 1 < parts.count ? ", " : " and ", parts.items[i]);
}

static void print_line(FILE *stream, const char *name, const struct setting *setting,
                       unsigned moves, const char *otherwise)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    AUTO(str_free) char *text = str_dup(setting->text);
    for (char *end = text; (end = strpbrk(end, "\r\n\t"));)
        *end = ' ';
    terminal_add(&line, false, TINT_NONE, "  %s = ", name);
    terminal_add_cut(&line, str_trim(text), MAX_FORMULA_SHOWN);
    terminal_add(&line, false, TINT_NONE, " (%s)", setting->where);
    add_moves(&line, moves, otherwise);
    fprintf(stream, "%s\n", line.data);
}

static void print_named(FILE *stream, const struct sizer *sizer, const struct settings *list,
                        const char *otherwise)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct setting *setting = &list->items[i];
        unsigned moves = sizer_moves(sizer, setting->name);
        if (moves || otherwise)
            print_line(stream, setting->name, setting, moves, otherwise);
    }
}

static void print_cap(FILE *stream, const struct worklist *plan, const struct sizer *sizer,
                      enum resource which, int64_t cap)
{
    const char *noun = which == RESOURCE_MEM    ? "memory"
                       : which == RESOURCE_TIME ? "walltime"
                                                : "GPU memory";
    bool is_learned = which != RESOURCE_VRAM && sizer_is_auto(sizer, which);
    AUTO(str_free) char *key = str_printf("max_%s", resource_name(which));
    AUTO(str_free)
    char *effect = is_learned
                       ? str_printf(": each task's %s is learned, up to this", noun)
                       : str_printf(": a task that runs out of %s gets more, up to this", noun);
    const struct setting *given = settings_find(&plan->spec->given, key);
    struct shown amount = which == RESOURCE_TIME ? show_time_flag(cap) : show_size_flag(cap);
    struct setting recorded = {.text = amount.text, .where = "an earlier run"};
    if (given || cap > 0)
        print_line(stream, key, given ? given : &recorded, 0, cap > 0 ? effect : "");
}

void plan_print_settings(const struct worklist *plan, const struct sizer *sizer, FILE *stream)
{
    const struct spec *spec = plan->spec;
    for (int i = 0; i < RESOURCE_COUNT; i++) {
        const char *name = resource_name((enum resource)i);
        unsigned moves = sizer_moves(sizer, name);
        if (spec->request[i].text)
            print_line(stream, name, &spec->request[i], moves ? moves | 1U << i : 0, "");
    }
    bool learns = sizer_is_auto(sizer, RESOURCE_MEM) || sizer_is_auto(sizer, RESOURCE_TIME);
    const char *unused =
        learns ? ": may be used to learn the requests" : ": affects no part of the request";
    print_named(stream, sizer, &spec->lets, unused);
    print_named(stream, sizer, &spec->probes, unused);
    print_named(stream, sizer, &spec->vary, NULL);
    if (spec->spill.text)
        print_line(stream, "spill", &spec->spill, MOVES_SPILL, "");
    for (size_t i = 0; i < spec->require.count; i++)
        print_line(stream, "require", &spec->require.items[i], 0, "");
    print_cap(stream, plan, sizer, RESOURCE_MEM, plan->caps.mem_bytes);
    print_cap(stream, plan, sizer, RESOURCE_TIME, plan->caps.time_s);
    print_cap(stream, plan, sizer, RESOURCE_VRAM, plan->caps.vram_bytes);
}

static void warn_lowered(const struct worklist *plan, enum resource which, struct shown cap,
                         FILE *stream)
{
    const struct planned *first = NULL;
    int64_t count = 0;
    for (size_t i = plan->count; i--;) {
        if (which == RESOURCE_MEM ? plan->items[i].mem_lowered : plan->items[i].time_lowered) {
            first = &plan->items[i];
            count++;
        }
    }
    if (!first)
        return;
    AUTO(error_clear) struct error warning = {0};
    error_write_what(&warning, "%s is lowered to the cap, --max-%s %s, for %s task%s ('%s'%s)",
                     resource_name(which), resource_name(which), cap.text, show_count(count).text,
                     plural(count), plan->tasks->items[first->task].id, count > 1 ? ", ..." : "");
    error_print_as(&warning, "warning", stream);
}

static void note_reserve(const struct worklist *plan, enum resource which, FILE *stream)
{
    const struct planned *first = NULL;
    int64_t count = 0;
    for (size_t i = plan->count; i--;) {
        if (plan->items[i].pays_reserve & 1 << which) {
            first = &plan->items[i];
            count++;
        }
    }
    if (!first)
        return;
    AUTO(error_clear) struct error note = {0};
    bool mem = which == RESOURCE_MEM;
    error_write_what(
        &note,
        "%s task%s ask%s for all the %s that a job can have, and a job keeps some for snug itself, "
        "so '%s' gets %s",
        show_count(count).text, plural(count), count == 1 ? "s" : "", mem ? "memory" : "time",
        plan->tasks->items[first->task].id,
        (mem ? show_bytes(first->request.mem_bytes) : show_seconds((double)first->request.time_s))
            .text);
    error_print_as(&note, "note", stream);
}

void plan_warn_lowered(const struct worklist *plan, FILE *stream)
{
    note_reserve(plan, RESOURCE_MEM, stream);
    note_reserve(plan, RESOURCE_TIME, stream);
    warn_lowered(plan, RESOURCE_MEM, show_size_flag(plan->caps.mem_bytes), stream);
    warn_lowered(plan, RESOURCE_TIME, show_time_flag(plan->caps.time_s), stream);
}
