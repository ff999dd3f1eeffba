#include "input/header.h"

#include <strings.h>

#include "input/columns.h"
#include "input/titles.h"
#include "model/task.h"

const char *header_unmarked(const char *cell)
{
    const char *name = cell + strspn(cell, "# ");
    return *cell == '#' && *name ? name : cell;
}

static bool is_label(const char *cell, const char *word)
{
    cell = header_unmarked(cell);
    size_t length = strlen(word);
    return strncasecmp(cell, word, length) == 0 && !cell[length + strspn(cell + length, "sS:")];
}

bool header_has_types(const struct record *record)
{
    size_t types = 0;
    for (size_t i = 0; i < record->count; i++)
        types += cell_is_type_name(header_unmarked(record->cells[i])) ||
                 (i == 0 && is_label(record->cells[0], "type"));
    return types > 1 && types == record->filled;
}

/* The dashes that Markdown, SQL shells and many programs draw beneath a header. */
static bool is_rule(const struct record *record)
{
    for (size_t i = 0; i < record->count; i++) {
        const char *cell = record->cells[i];
        if (*cell && (strlen(cell) < 3 || cell[strspn(cell, "-=:+#")]))
            return false;
    }
    return record->count > 1;
}

/* Whether row `at` has nothing but "-", "(mg)" and "[s]", or says "units" in front, with values
 * beneath it. In a program's output, a dash in every cell means that values are missing. */
static bool has_units(const struct preview *preview, size_t at, bool is_output)
{
    const struct record *r = &preview->rows[at];
    size_t bracketed = 0, dashes = 0;
    for (size_t i = 0; i < r->count; i++) {
        bracketed += r->cells[i][0] == '(' || r->cells[i][0] == '[';
        dashes += str_equal(r->cells[i], "-");
    }
    if (r->values || at + 1 == preview->count || !r[1].values || (is_output && dashes == r->count))
        return false;
    return is_label(r->cells[0], "unit") || bracketed + dashes == r->filled;
}

/* Text above columns of values, in a row with no first cell or in two ways at once. */
static bool has_descriptions(const struct preview *preview, size_t at, size_t headed)
{
    const struct record *r = &preview->rows[at];
    if (!r->cells[0][0] || is_label(r->cells[0], "description"))
        return true;
    return headed > 1 && at + 2 < preview->count &&
           !str_equal(r->cells[r->extent - 1], r->cells[r->extent - 2]);
}

static struct header_choice refused(struct header_choice choice, enum header_verdict verdict,
                                    const struct record *record, const char *detail)
{
    choice.verdict = verdict;
    choice.line = record->line;
    choice.detail = detail;
    return choice;
}

/* Passes the rows beneath the header that describe the columns, or refuses one that may be data. */
static struct header_choice pass_subheaders(const struct preview *preview,
                                            struct header_choice choice, bool is_output)
{
    for (; choice.first < preview->count && choice.width > 1; choice.first++) {
        const struct record *r = &preview->rows[choice.first];
        size_t headed = r->values ? 0 : columns_headed(r, preview, choice.first + 1);
        bool is_last = choice.first + 1 == preview->count;
        bool has_types = header_has_types(r) && !is_last && !header_has_types(r + 1);
        if (has_types && !headed)
            return refused(choice, HEADER_NO_ROW, r, "types");
        if (!is_output && has_units(preview, choice.first, is_output))
            return refused(choice, HEADER_NO_ROW, r, "units");
        if (has_types || is_rule(r) || has_units(preview, choice.first, is_output))
            choice.rows_after = r->line;
        else if (headed && !is_output && has_descriptions(preview, choice.first, headed))
            return refused(choice, HEADER_NO_ROW, r, "units or descriptions");
        else
            break;
    }
    return choice;
}

static struct header_choice with_width(const struct preview *preview, struct header_choice choice,
                                       size_t width)
{
    choice.width = width;
    choice.agreeing = width > 1 && choice.names;
    for (size_t i = choice.first; width > 1 && i < preview->count; i++)
        choice.agreeing += preview->rows[i].count == width;
    /* A sentence's commas are no delimiters unless another line agrees. */
    if (choice.agreeing == 1 && choice.names && choice.names->is_prose &&
        choice.first < preview->count)
        choice.agreeing = 0;
    return choice;
}

/* The choice of `names`, which has the preview's rows from `first` beneath it. */
static struct header_choice choose(const struct preview *preview, const struct record *names,
                                   size_t first)
{
    struct header_choice choice = {.names = names,
                                   .line = names->line,
                                   .rows_after = names->line,
                                   .first = first,
                                   .titles = first - (names->mark <= MARK_NUMBER)};
    return with_width(preview, choice, names->count);
}

enum comment_role { ONLY_COMMENT, IS_HEADER, MAY_BE_HEADER };

static enum comment_role judge_above_one_column(const struct record *comment,
                                                const struct preview *preview, size_t at)
{
    const struct record *next = &preview->rows[at];
    if (comment->has_phrase || !comment->cells[0][1] || next->is_phrase > next->values ||
        preview->rows[preview->count - 1].count > 1)
        return ONLY_COMMENT;
    if (columns_find_data(next, preview, at + 1))
        return IS_HEADER;
    return comment->mark == MARK_WORD && !next->names && !titles_heads_values(preview, at)
               ? IS_HEADER
               : ONLY_COMMENT;
}

/* numpy writes a header as "# x,y", and samtools as "#rname". It is as wide as row `at`. */
static enum comment_role judge_comment(const struct record *comment, const struct preview *preview,
                                       size_t at, bool is_output)
{
    const struct record *next = &preview->rows[at];
    bool is_tight = comment->mark == MARK_WORD;
    bool fits = comment->count == next->count ||
                (is_tight && comment->count > next->count && next->count > 1);
    if (!fits || comment->filled < (is_tight ? MIN(2, comment->count) : comment->count) ||
        next->has_id || is_rule(comment) || header_has_types(comment) ||
        (comment->values && columns_find_data(comment, preview, at)))
        return ONLY_COMMENT;
    if (comment->count == 1)
        return judge_above_one_column(comment, preview, at);
    if (next->numbers == next->filled || is_rule(next) || has_units(preview, at, is_output) ||
        header_has_types(next))
        return IS_HEADER;
    if (comment->is_spaced != next->is_spaced)
        return ONLY_COMMENT;
    if (columns_find_data(next, preview, at + 1) || (is_tight && comment->names > next->names))
        return IS_HEADER;
    bool is_adjacent = comment->line + 1 == next->line;
    if ((titles_heads_values(preview, at) && next->extent == next->count) ||
        (!is_tight && !is_adjacent))
        return ONLY_COMMENT;
    if (comment->has_phrase && !is_tight && !(is_output && next->names))
        return MAY_BE_HEADER;
    return next->names > comment->names || (comment->has_phrase && next->names) ? ONLY_COMMENT
                                                                                : IS_HEADER;
}

/* Looks among the comments directly above row `at`. Other comments may follow a header such as
 * QIIME's "#SampleID", so the first of that form wins; of the form "# x,y", the last does. */
static struct header_choice find_in_comments(const struct preview *preview, size_t at,
                                             bool is_output)
{
    struct header_choice choice = {0};
    for (size_t i = 0; i < preview->comment_count; i++) {
        const struct record *comment = &preview->comments[i];
        if (comment->line > preview->rows[at].line ||
            (at && comment->line < preview->rows[at - 1].line))
            continue;
        enum comment_role role = judge_comment(comment, preview, at, is_output);
        if (role == ONLY_COMMENT)
            continue;
        choice = choose(preview, comment, at);
        if (role == MAY_BE_HEADER)
            choice = refused(choice, HEADER_OR_TITLE, comment,
                             "it begins with '#', and is as wide as the line beneath it");
        if (comment->mark == MARK_WORD && (comment->names || !comment->has_phrase))
            break;
    }
    return choice;
}

/* Chooses the header of a table that has no rows.
 * With no rows, only a comment of several cells that is no sentence can be the header. */
static struct header_choice find_without_rows(const struct preview *preview)
{
    for (size_t i = 0; i < preview->comment_count; i++) {
        const struct record *comment = &preview->comments[i];
        if (comment->filled > 1 && !comment->is_prose && preview->delimiter != ' ')
            return choose(preview, comment, 0);
    }
    return (struct header_choice){0};
}

/* Whether row `at` could be a title, above a header behind '#'. */
static bool has_marked_rival(const struct preview *preview, size_t at, bool is_output)
{
    const struct record *r = &preview->rows[at];
    const struct record *rival =
        at + 1 < preview->count ? find_in_comments(preview, at + 1, is_output).names : NULL;
    if (!rival || rival->mark != MARK_WORD || rival->has_phrase || r->has_id)
        return false;
    bool is_better =
        rival->names > r->names || (!r->names && columns_headed(rival, preview, at + 1));
    return rival->filled > r->filled + 1 || (is_better && (r->has_phrase || r->values));
}

struct header_choice header_find(const struct preview *preview, bool is_output)
{
    if (!preview->count)
        return find_without_rows(preview);
    for (size_t at = 0; at < preview->count; at++) {
        const struct record *r = &preview->rows[at];
        struct header_choice marked = find_in_comments(preview, at, is_output);
        if (marked.names)
            return marked.verdict ? marked : pass_subheaders(preview, marked, is_output);
        if (!titles_is_lone_cell(r) && !r->is_log && !(r->is_prose && is_output))
            break;
    }
    struct titles titles = titles_find(preview, is_output);
    const struct record *names = &preview->rows[titles.count];
    struct header_choice choice = choose(preview, names, titles.count + 1);
    if (titles.one_column)
        choice.agreeing = 0;
    struct header_choice passed = pass_subheaders(preview, choice, is_output);
    if (titles.doubt && passed.first == choice.first)
        return refused(choice, HEADER_OR_TITLE, names, titles.doubt);
    if (has_marked_rival(preview, titles.count, is_output))
        return refused(choice, HEADER_OR_TITLE, names,
                       "a line beneath it, behind '#', could name the columns too");
    const char *data = columns_find_data(names, preview, passed.first);
    return data ? refused(choice, HEADER_MISSING, names, data) : passed;
}

/* How many of the record's cells have the name that was given for their column. */
static size_t count_given(const struct record *record, const struct strvec *names)
{
    size_t count = 0;
    for (size_t i = 0; i < MIN(record->count, names->count); i++)
        count += task_find_column(&(struct strvec){&names->items[i], 1}, record->cells[i]) == 0 ||
                 strcasecmp(header_unmarked(record->cells[i]), names->items[i]) == 0;
    return count;
}

/* Whether row `at` is a title or a log line, above rows of `width` cells. */
static bool is_above_rows(const struct preview *preview, size_t at, size_t width, bool is_output)
{
    const struct record *r = &preview->rows[at];
    if (at + 1 == preview->count)
        return is_output && r->is_log && r->count != width;
    if (width == 1)
        return is_output && r->is_phrase && !r->values && preview->rows[preview->count - 1].numbers;
    if (!is_output)
        return titles_is_lone_cell(r) && r->is_phrase && r[1].after_gap;
    return r->is_log || r->count == 1 ||
           (r->is_prose && !preview->rows[preview->count - 1].is_prose);
}

static bool looks_like_header(const struct preview *preview, size_t at, const struct strvec *names)
{
    const struct record *r = &preview->rows[at];
    if (columns_find_data(r, preview, at + 1) || !(r->names || count_given(r, names)))
        return false;
    return r->has_id || (r->names == r->filled && r->filled > 1) ||
           columns_headed(r, preview, at + 1) || (r->names && count_given(r, names));
}

struct header_choice header_find_named(const struct preview *preview, const struct strvec *names,
                                       bool is_output)
{
    size_t width = names->count;
    /* A row beneath values is no header that titles precede, but one that was repeated. */
    for (size_t at = 0; at < preview->count; at++) {
        const struct record *r = &preview->rows[at];
        if (r->extent == width && count_given(r, names) == width)
            return pass_subheaders(preview, choose(preview, r, at + 1), true);
        if (r->extent == width && r->values && at + 1 < preview->count && r[1].values)
            break;
    }
    struct header_choice choice = {0};
    while (choice.first < preview->count && is_above_rows(preview, choice.first, width, is_output))
        choice.rows_after = preview->rows[choice.first++].line;
    choice.titles = choice.first;
    if (choice.first == preview->count)
        return with_width(preview, choice, width);
    const struct record *r = &preview->rows[choice.first];
    choice = with_width(preview, choice, r->count);
    if (r->count < width || r->extent > width)
        return refused(choice, HEADER_OTHER_WIDTH, r, NULL);
    return looks_like_header(preview, choice.first, names) ? refused(choice, HEADER_OR_ROW, r, NULL)
                                                           : choice;
}
