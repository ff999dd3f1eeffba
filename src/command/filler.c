#include "command/filler.h"

#include <errno.h>

enum {
    VARIABLE_BYTES = 32,  /* a script's variable, where it is set and where it is used */
    PIECE_DIR_BYTES = 128 /* the directory that a piece's file will have */
};

/* The text of one word while it is made. */
struct filling {
    const struct filler *filler;
    bool is_script;
    bool is_argument; /* of the command, and not a path or a key that is made of the same holes */
    struct strbuf text;
    struct strvec variables;
    struct map variable_index;
};

static void filling_free(struct filling *self)
{
    strbuf_free(&self->text);
    strvec_free(&self->variables);
    map_free(&self->variable_index);
}

static const struct placeholder *placeholder_at(const struct filler *filler, shell_unit unit)
{
    return unit < 0 ? &filler->placeholders[SHELL_HOLE_INDEX(unit)] : NULL;
}

static bool is_mark(const struct filler *filler, shell_unit unit, enum placeholder_kind kind)
{
    return unit < 0 && placeholder_at(filler, unit)->kind == kind;
}

/* What lies between the mark at `begin` and the one that closes it. */
static struct shell_text marked_word(const struct filler *filler, const struct shell_text *word,
                                     size_t begin)
{
    struct shell_text inside = {word->units + begin + 1, 0};
    while (!is_mark(filler, inside.units[inside.count], PLACE_REPEAT_END))
        inside.count++;
    return inside;
}

/* Values that have no members are their own only member. */
static struct template_member member_at(const struct template_values *values, size_t index)
{
    return values->member_count ? values->members[index]
                                : (struct template_member){values->task, values->names};
}

static bool add_value(const struct filler *filler, struct strbuf *out, shell_unit unit,
                      size_t member, struct error *err)
{
    const struct placeholder *placeholder = placeholder_at(filler, unit);
    struct template_values values = *filler->values;
    if (placeholder->of_member) {
        values.task = member_at(filler->values, member).task;
        values.names = member_at(filler->values, member).names;
    }
    return placeholder_add_value(out, placeholder, filler->scope, &values, err);
}

/* Appends a reference to the variable that holds `value`; holes with one value share it. */
static void add_variable(struct filling *self, const struct shell_hole *hole, const char *value)
{
    AUTO(strbuf_free) struct strbuf word = {0};
    shell_add_value(&word, hole, value);
    uint32_t at = map_get(&self->variable_index, word.data);
    if (at == MAP_MISSING) {
        at = (uint32_t)self->variables.count;
        strvec_push(&self->variables, word.data);
        map_add(&self->variable_index, self->variables.items[at], at);
    }
    char name[32];
    snprintf(name, sizeof name, "snug_%u", at + 1);
    shell_add_reference(&self->text, hole, name);
}

/* In a pattern, as in sed's, a value's dot must match only a dot. */
static void escape_dots(const struct shell_hole *hole, struct strbuf *value)
{
    if (!hole->place_count || !hole->places[hole->place_count - 1].is_pattern)
        return;
    AUTO(str_free) char *plain = strbuf_take(value);
    for (const char *at = plain; *at; at++) {
        if (*at == '.')
            strbuf_putc(value, '\\');
        strbuf_putc(value, *at);
    }
}

static bool add_unit(struct filling *self, shell_unit unit, size_t member, struct error *err)
{
    if (unit > 0) {
        strbuf_putc(&self->text, (char)unit);
        return true;
    }
    const struct shell_hole *hole = &self->filler->holes[SHELL_HOLE_INDEX(unit)];
    AUTO(strbuf_free) struct strbuf value = {0};
    if (!add_value(self->filler, &value, unit, member, err))
        return false;
    if (self->is_script || self->is_argument)
        escape_dots(hole, &value);
    if (self->is_script)
        add_variable(self, hole, strbuf_text(&value));
    else
        strbuf_puts(&self->text, strbuf_text(&value));
    return true;
}

static bool add_units(struct filling *self, const struct shell_text *units, size_t member,
                      struct error *err)
{
    for (size_t i = 0; i < units->count; i++)
        if (!add_unit(self, units->units[i], member, err))
            return false;
    return true;
}

/* The words made of results so far. */
struct given_results {
    struct map keys;
    struct arena arena;
};

static void given_results_free(struct given_results *given)
{
    map_free(&given->keys);
    arena_free(&given->arena);
}

/* A word that names a result is left out for a member of another campaign, and for one that would
 * only repeat it. */
static bool is_given_for(const struct filler *filler, const struct shell_text *word, size_t member,
                         struct given_results *given)
{
    bool names_result = false;
    for (size_t i = 0; i < word->count; i++) {
        const struct placeholder *placeholder = placeholder_at(filler, word->units[i]);
        if (!placeholder || !placeholder->repeats || !placeholder_is_result(placeholder))
            continue;
        const struct pairs *names = member_at(filler->values, member).names;
        if (filler->values->member_count && !pairs_get(names, placeholder->name))
            return false;
        names_result = true;
    }
    if (!names_result)
        return true;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(filling_free) struct filling key = {.filler = filler};
    add_units(&key, word, member, &ignored);
    return map_add(&given->keys, arena_dup(&given->arena, strbuf_text(&key.text)),
                   (uint32_t)member) == member;
}

/* With `argv`, each becomes a word there. Else they are set apart by spaces. */
static bool add_repeated(struct filling *self, const struct shell_text *word, struct strvec *argv,
                         struct error *err)
{
    AUTO(given_results_free) struct given_results given = {0};
    bool is_first = true;
    for (size_t member = 0; member < MAX(self->filler->values->member_count, 1); member++) {
        if (!is_given_for(self->filler, word, member, &given))
            continue;
        if (!argv && !is_first)
            strbuf_putc(&self->text, ' ');
        if (!add_units(self, word, member, err))
            return false;
        if (argv)
            strvec_take(argv, strbuf_take(&self->text));
        is_first = false;
    }
    return true;
}

/* The variables are exported, for functions that the script passes on with `export -f`. */
static char *take_text(struct filling *self)
{
    if (!self->variables.count)
        return strbuf_take(&self->text);
    struct strbuf out = {0};
    strbuf_puts(&out, "export");
    for (size_t i = 0; i < self->variables.count; i++)
        strbuf_printf(&out, " snug_%zu=%s", i + 1, self->variables.items[i]);
    strbuf_printf(&out, "; %s", strbuf_text(&self->text));
    return strbuf_take(&out);
}

static char *fill(struct filling *self, const struct shell_text *word, struct error *err)
{
    const struct filler *filler = self->filler;
    for (size_t i = 0; i < word->count; i++) {
        if (!is_mark(filler, word->units[i], PLACE_REPEAT_BEGIN)) {
            if (!add_unit(self, word->units[i], 0, err))
                return NULL;
            continue;
        }
        struct shell_text repeated = marked_word(filler, word, i);
        if (!add_repeated(self, &repeated, NULL, err))
            return NULL;
        i += repeated.count + 1;
    }
    return take_text(self);
}

char *filler_text(const struct filler *filler, const struct shell_text *word, bool is_script,
                  struct error *err)
{
    AUTO(filling_free) struct filling self = {filler, .is_script = is_script};
    return fill(&self, word, err);
}

bool filler_add_words(const struct filler *filler, const struct shell_text *word, bool is_script,
                      struct strvec *argv, struct error *err)
{
    AUTO(filling_free) struct filling self = {filler, is_script, .is_argument = true};
    if (!is_script && word->count && is_mark(filler, word->units[0], PLACE_REPEAT_BEGIN)) {
        struct shell_text repeated = marked_word(filler, word, 0);
        return add_repeated(&self, &repeated, argv, err);
    }
    char *text = fill(&self, word, err);
    if (text)
        strvec_take(argv, text);
    return text != NULL;
}

bool filler_check_code(const struct filler *filler, size_t hole, struct error *err)
{
    const struct placeholder *placeholder = &filler->placeholders[hole];
    const struct shell_hole *judged = &filler->holes[hole];
    size_t count = placeholder->of_member ? MAX(filler->values->member_count, 1) : 1;
    for (size_t member = 0; member < count; member++) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(strbuf_free) struct strbuf value = {0};
        add_value(filler, &value, SHELL_HOLE(hole), member, &ignored);
        bool is_path = placeholder->kind <= PLACE_ID &&
                       member_at(filler->values, member).task->kind == TASK_FILE;
        for (size_t i = 0; i < judged->place_count; i++) {
            const char *text = strbuf_text(&value);
            const char *unsafe = code_place_find_unsafe(&judged->places[i], text, is_path);
            if (!unsafe)
                continue;
            AUTO(str_free)
            char *why = code_place_explain(&judged->places[i], placeholder->name, text, unsafe);
            error_write_what(err, "%s", why);
            err->code = EILSEQ;
            return false;
        }
    }
    return true;
}

static size_t measure_unit(const struct filler *filler, shell_unit unit, bool is_script,
                           size_t member)
{
    if (unit > 0)
        return 1;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strbuf_free) struct strbuf value = {0}, quoted = {0};
    add_value(filler, &value, unit, member, &ignored);
    escape_dots(&filler->holes[SHELL_HOLE_INDEX(unit)], &value);
    if (is_script)
        shell_add_value(&quoted, &filler->holes[SHELL_HOLE_INDEX(unit)], strbuf_text(&value));
    return (is_script ? quoted.length + VARIABLE_BYTES : value.length) +
           (member_at(filler->values, member).task->piece ? PIECE_DIR_BYTES : 0);
}

void filler_measure(const struct filler *filler, const struct shell_text *word, bool is_script,
                    struct template_length *length)
{
    size_t separator = is_script ? 1 : 1 + sizeof(char *);
    length->shared += 1 + sizeof(char *);
    for (size_t i = 0; i < word->count; i++) {
        if (!is_mark(filler, word->units[i], PLACE_REPEAT_BEGIN)) {
            length->shared += measure_unit(filler, word->units[i], is_script, 0);
            continue;
        }
        AUTO(given_results_free) struct given_results given = {0};
        struct shell_text repeated = marked_word(filler, word, i);
        length->is_in_script |= is_script;
        for (size_t member = 0; member < MAX(filler->values->member_count, 1); member++) {
            if (!is_given_for(filler, &repeated, member, &given))
                continue;
            length->repeated += separator;
            for (size_t k = 0; k < repeated.count; k++)
                length->repeated += measure_unit(filler, repeated.units[k], is_script, member);
        }
        i += repeated.count + 1;
    }
}
