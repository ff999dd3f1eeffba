#include "command/shell_holes.h"

static const struct shell_refusal nested_too_deeply = {
    "in code that so many programs pass on",
    "move the code into a file, and pass {} as an argument"};

struct shell_holes {
    struct shell_hole *items;
    size_t count;
    unsigned depth;
};

struct shell_holes *shell_holes_new(size_t count)
{
    struct shell_holes *holes = xmalloc(sizeof *holes);
    *holes = (struct shell_holes){xcalloc(count + 1, sizeof *holes->items), .count = count};
    return holes;
}

struct shell_holes *shell_holes_new_within(const struct shell_holes *outer)
{
    struct shell_holes *holes =
        outer->depth < SHELL_MAX_LEVELS ? shell_holes_new(outer->count) : NULL;
    if (holes)
        holes->depth = outer->depth + 1;
    return holes;
}

struct shell_hole *shell_holes_finish(struct shell_holes *holes)
{
    struct shell_hole *items = holes->items;
    free(holes);
    return items;
}

static struct shell_hole *find_hole(const struct shell_holes *holes, shell_unit unit)
{
    return holes && unit < 0 ? &holes->items[SHELL_HOLE_INDEX(unit)] : NULL;
}

void shell_holes_set_quoting(struct shell_holes *holes, shell_unit unit, unsigned level,
                             enum shell_quoting quoting)
{
    struct shell_hole *hole = find_hole(holes, unit);
    if (!hole)
        return;
    hole->quoting[level] = quoting;
    hole->levels = level + 1;
}

bool shell_holes_is_bare(const struct shell_holes *holes, shell_unit unit, unsigned level)
{
    const struct shell_hole *hole = find_hole(holes, unit);
    return hole && hole->quoting[level] == SHELL_BARE;
}

void shell_holes_set_program(struct shell_holes *holes, shell_unit unit)
{
    struct shell_hole *hole = find_hole(holes, unit);
    if (hole)
        hole->is_program = true;
}

static bool is_same_place(const struct code_place *a, const struct code_place *b)
{
    return a->unsafe == b->unsafe && a->end == b->end && a->takes_code == b->takes_code;
}

void shell_holes_add_place(struct shell_holes *holes, shell_unit unit, struct code_place place)
{
    struct shell_hole *hole = find_hole(holes, unit);
    for (size_t i = 0; hole && i < hole->place_count; i++)
        if (is_same_place(&hole->places[i], &place))
            return;
    if (hole && hole->place_count < SHELL_MAX_PLACES)
        hole->places[hole->place_count++] = place;
    else
        shell_holes_refuse(holes, unit, &nested_too_deeply);
}

void shell_holes_refuse(struct shell_holes *holes, shell_unit unit, const struct shell_refusal *why)
{
    struct shell_hole *hole = find_hole(holes, unit);
    if (hole && !hole->refusal)
        hole->refusal = why;
}

void shell_holes_replace_refusal(struct shell_holes *holes, shell_unit unit,
                                 const struct shell_refusal *why)
{
    struct shell_hole *hole = find_hole(holes, unit);
    if (hole)
        hole->refusal = why;
}
