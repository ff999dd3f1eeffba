#include "input/preview.h"

#include <ctype.h>
#include <strings.h>

enum { PREVIEW_RECORDS = 100, PREVIEW_BYTES = 1 << 20, MIN_RECORDS = 3 };

/* Whether a cell is a value although it starts like a comment.
 * A colour, or a spreadsheet's error. */
static bool is_value_with_mark(const char *cell)
{
    size_t hex = strspn(cell + 1, "0123456789abcdefABCDEF");
    return ((hex == 6 || hex == 8) && !cell[1 + hex]) || str_equal(cell, "#N/A") ||
           (str_ends(cell, "!") && !strchr(cell, ' '));
}

static bool has_one_cell_filled(const struct csv *csv)
{
    for (size_t i = 1; i < csv->count; i++)
        if (csv->cells[i][0])
            return false;
    return true;
}

enum mark record_mark(const struct csv *csv)
{
    const char *cell = csv->cells[0] + strspn(csv->cells[0], " ");
    if (*cell != '#' || is_value_with_mark(cell))
        return MARK_NONE;
    if (str_starts(cell, "#q2:"))
        return MARK_COMMENT;
    bool is_spaced = cell[1] == ' ' || (!cell[1] && has_one_cell_filled(csv));
    /* A spreadsheet quotes a comment that holds a comma. Any other quoted cell is a value. */
    if (csv->text[csv->start] == '"')
        return strchr(cell, ' ') && csv->count > 1 && has_one_cell_filled(csv) ? MARK_COMMENT
                                                                               : MARK_NONE;
    if (cell[1] == '#')
        return MARK_COMMENT;
    return is_spaced ? MARK_SPACED : isdigit((unsigned char)cell[1]) ? MARK_NUMBER : MARK_WORD;
}

static bool is_log(const char *line, size_t length)
{
    static const char *const starts[] = {"info:", "info ", "warning:", "warn ", "note:", "debug:"};
    char head[64] = "";
    memcpy(head, line, MIN(length, sizeof head - 1));
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (strncasecmp(head, starts[i], strlen(starts[i])) == 0)
            return true;
    const char *after_time = head + strspn(head, "0123456789-/:.,T ");
    if (after_time - head >= 9 && after_time[-1] == ' ' && memchr(head, ':', after_time - head))
        return isalpha((unsigned char)*after_time) || *after_time == '[';
    head[strcspn(head, ",;\t")] = '\0';
    return (head[0] == '[' && strstr(head, "] ") && strchr(strstr(head, "] ") + 2, ' ')) ||
           (length > 3 && memcmp(line + length - 3, "...", 3) == 0);
}

static void add_cell(struct record *r, const char *text, size_t length, struct arena *arena)
{
    char *cell = r->cells[r->count] = cell_trim(arena_ndup(arena, text, length));
    enum cell_kind kind = r->kinds[r->count++] = cell_kind(cell);
    if (!*cell)
        return;
    r->filled++;
    r->extent = r->count;
    r->numbers += kind == CELL_NUMBER;
    r->values += cell_kind_is_value(kind);
    r->names += kind == CELL_TEXT && cell_is_usual_name(cell);
    r->has_id |= strcasecmp(cell, "id") == 0;
    r->has_phrase |= strchr(cell + strspn(cell, "# "), ' ') != NULL;
}

static struct record record_with_room(const struct csv *csv, size_t count, struct arena *arena)
{
    return (struct record){.cells = arena_alloc(arena, count * sizeof(char *)),
                           .kinds = arena_alloc(arena, count * sizeof(enum cell_kind)),
                           .line = csv->line,
                           .mark = record_mark(csv)};
}

struct record record_of(const struct csv *csv, struct arena *arena)
{
    struct record r = record_with_room(csv, csv->count, arena);
    r.is_spaced = true;
    for (size_t i = 0; i < csv->count; i++) {
        r.is_spaced &= i == 0 || csv->cells[i][0] == ' ';
        add_cell(&r, csv->cells[i], strlen(csv->cells[i]), arena);
    }
    const char *line = csv->text + csv->start;
    size_t length = csv->at - csv->start;
    r.is_log = is_log(line, length);
    r.is_phrase = r.is_log || r.cells[0][0] == '#' || strpbrk(r.cells[0], " :");
    r.is_prose = r.is_spaced && r.count > 1 && csv->delimiter == ',';
    r.has_phrase |= csv->delimiter == ' ' && r.count > 1 && r.mark == MARK_NONE;
    r.is_aligned = csv->delimiter == ' ' && memmem(line, length, "  ", 2);
    return r;
}

/* BLAST and its kin name their tab-separated columns as "# Fields: query id, subject id". */
static struct record record_of_comment(const struct csv *csv, struct arena *arena)
{
    static const char label[] = "# Fields: ";
    if (csv->delimiter != '\t' || csv->count > 1 || !str_starts(csv->cells[0], label))
        return record_of(csv, arena);
    AUTO(strvec_free) struct strvec names = {0};
    strvec_split(&names, csv->cells[0] + strlen(label), ',');
    struct record r = record_with_room(csv, names.count, arena);
    for (size_t i = 0; i < names.count; i++)
        add_cell(&r, names.items[i], strlen(names.items[i]), arena);
    r.mark = MARK_WORD;
    return r;
}

void preview_take(struct preview *preview, struct csv start)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(csv_free) struct csv csv = start;
    size_t bytes[2] = {0}; /* of the rows, and of the comments */
    uint32_t next_line = 0;
    preview->delimiter = csv.delimiter;
    while (preview->count < PREVIEW_RECORDS &&
           (preview->count < MIN_RECORDS || bytes[0] < PREVIEW_BYTES) && csv_next(&csv, &ignored)) {
        enum mark mark = record_mark(&csv);
        bool is_comment = mark > MARK_NUMBER;
        if (csv_is_blank(&csv))
            continue;
        bool after_gap = next_line && csv.line > next_line;
        next_line = csv.lines_read + 2;
        if (mark == MARK_COMMENT || (is_comment && bytes[1] > PREVIEW_BYTES / 4))
            continue;
        bytes[is_comment] += csv.at - csv.start + 1;
        struct record r = (is_comment ? record_of_comment : record_of)(&csv, &preview->arena);
        r.after_gap = after_gap;
        if (is_comment)
            *ARRAY_PUSH(preview->comments, preview->comment_count) = r;
        else if (r.filled)
            *ARRAY_PUSH(preview->rows, preview->count) = r;
    }
}

void preview_free(struct preview *preview)
{
    free(preview->rows);
    free(preview->comments);
    arena_free(&preview->arena);
    *preview = (struct preview){0};
}
