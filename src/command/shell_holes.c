#include "command/shell_holes.h"

struct shell_holes {
    struct shell_hole *items;
};

struct shell_holes *shell_holes_new(size_t count)
{
    struct shell_holes *holes = xmalloc(sizeof *holes);
    holes->items = xcalloc(count + 1, sizeof *holes->items);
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

void shell_holes_set_code(struct shell_holes *holes, shell_unit unit, struct shell_code code)
{
    struct shell_hole *hole = find_hole(holes, unit);
    if (hole)
        hole->code = code;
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
