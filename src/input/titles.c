#include "input/titles.h"

#include "input/columns.h"

enum { MAX_TITLES = 30 };

bool titles_is_lone_cell(const struct record *record)
{
    return record->filled == 1 && (record->cells[0][0] || record->count > 2);
}

bool titles_heads_values(const struct preview *preview, size_t at)
{
    const struct record *r = &preview->rows[at];
    return !r->numbers && at + 1 < preview->count && r[1].values > r->values &&
           r[1].count >= r->extent && !columns_find_data(r, preview, at + 1);
}

static bool is_likely_header(const struct preview *preview, size_t at)
{
    const struct record *r = &preview->rows[at];
    return r->has_id || titles_heads_values(preview, at) || (r->names > 1 && !r->values);
}

static bool is_sentence(const struct preview *preview, const struct record *r)
{
    if (preview->delimiter == ' ')
        return r->count != preview->rows[preview->count - 1].count;
    return r->is_log || (r->is_prose && !r->has_id);
}

/* Sentences are cut into cells by their commas. In a user's table, one that is as wide as the
 * header is left in doubt. */
static size_t skip_sentences(const struct preview *preview, size_t first, bool is_output)
{
    const struct record *r = preview->rows;
    size_t at = first;
    while (at < preview->count && (is_sentence(preview, &r[at]) || titles_is_lone_cell(&r[at])))
        at++;
    if (at == preview->count || !is_likely_header(preview, at))
        return first;
    return r[first].count != r[at].count || r[first].is_log || (is_output && r[first].is_phrase)
               ? at
               : first;
}

/* Titles of several cells ("Exported:", a date) are known by the wider header that follows. */
static size_t skip_narrow_titles(const struct preview *preview, size_t first)
{
    const struct record *top = &preview->rows[first];
    for (size_t at = first + 1; at + 1 < preview->count; at++) {
        const struct record *r = &preview->rows[at];
        if (r->extent <= top->extent)
            continue;
        bool is_set_off = r->after_gap && !r->numbers && r[1].count >= r->extent;
        bool is_header = r->names > top->names
                             ? is_likely_header(preview, at)
                             : at == first + 1 && titles_heads_values(preview, at);
        return r->filled == r->extent && (is_set_off || is_header) ? at : first;
    }
    return first;
}

/* Whether the lines above `header` are surely not a table of one column with stray delimiters. */
static bool follows_titles(const struct preview *preview, size_t header, bool is_output)
{
    const struct record *r = preview->rows;
    /* Commas stray into names and bars into accessions; tabs stray nowhere. */
    bool may_stray = r[header].is_prose || preview->delimiter == '|';
    for (size_t i = header; i < preview->count; i++)
        may_stray |= r[i].count == 1;
    bool are_titles = true;
    for (size_t i = 0; i < header; i++)
        are_titles &= r[i].count > 1 || ((r[i].is_phrase || is_output) && !may_stray);
    return r[header].numbers < r[header].filled &&
           (are_titles || r[header].after_gap || r[header].has_id || preview->delimiter == '\t' ||
            titles_heads_values(preview, header));
}

/* Whether row `at` names the one column better than the first row does. */
static bool outdoes_first(const struct preview *preview, size_t at)
{
    const struct record *r = preview->rows;
    bool heads_numbers = r[at].kinds[0] == CELL_TEXT;
    for (size_t i = at + 1; i < preview->count; i++)
        heads_numbers &= r[i].numbers > 0;
    bool has_better_name = r[at].names > r->names;
    if (!r->is_phrase)
        return heads_numbers && has_better_name;
    return heads_numbers || r->is_log || (has_better_name && !r[at].is_phrase);
}

static struct titles find_above_one_column(const struct preview *preview, bool is_output)
{
    const struct record *r = preview->rows;
    struct titles titles = {.one_column = true};
    if (preview->count < 3 || r->has_id || r[1].values)
        return titles;
    size_t at = 1;
    while (at + 2 < preview->count && at < MAX_TITLES && r[at].is_phrase && !r[at + 1].values)
        at++;
    bool is_set_off = r->is_phrase && r[1].after_gap && !r[2].after_gap;
    if (r[1].has_id || (is_set_off && titles_heads_values(preview, 1)))
        titles.count = 1;
    else if (is_output && outdoes_first(preview, at))
        titles.count = at;
    else if (is_set_off)
        titles.doubt = "an empty line follows it, and the table has one column";
    else if (outdoes_first(preview, at))
        titles.doubt = "a line beneath it looks more like the name of the one column";
    return titles;
}

/* The position of a later row that looks more like a header than row `header` does, or 0. */
static size_t find_rival(const struct preview *preview, size_t header)
{
    const struct record *top = &preview->rows[header];
    for (size_t at = header + 1; at + 1 < preview->count && at <= header + MAX_TITLES; at++) {
        const struct record *r = &preview->rows[at];
        if (r->values || r->filled < 2 || r->filled < r->extent || r->names < top->names ||
            top->has_id)
            continue;
        bool comes_next = at == header + 1 || r->after_gap;
        bool has_better_names = r->names > top->names;
        if (has_better_names && (r->names == r->filled || (comes_next && r->names > 1)))
            return at;
        /* A title has several words or a date in it, and a header seldom comes twice. */
        bool may_be_title = (top->has_phrase || top->values) && top->cells[0][0] &&
                            !str_equal(top->cells[0], r->cells[0]);
        if (comes_next && (has_better_names || may_be_title) &&
            (r->has_id || columns_headed(r, preview, at + 1)))
            return at;
    }
    return 0;
}

struct titles titles_find(const struct preview *preview, bool is_output)
{
    size_t at = 0;
    while (at < preview->count && titles_is_lone_cell(&preview->rows[at]))
        at++;
    if (at == preview->count)
        return find_above_one_column(preview, is_output);
    size_t header = skip_narrow_titles(preview, skip_sentences(preview, at, is_output));
    const struct record *r = &preview->rows[header];
    /* Beneath a title there is a header and a row, though a program may have found nothing. */
    bool may_be_last = preview->delimiter == '\t' || (is_output && !r->is_prose) ||
                       (preview->delimiter == ';' && r->values > 1);
    if (header && (header + 1 < preview->count ? r[1].count == 1 : !may_be_last))
        return find_above_one_column(preview, is_output);
    if (header && !follows_titles(preview, header, is_output))
        return (struct titles){.doubt = "it has one cell, and the lines beneath it have several",
                               .one_column = true};
    size_t rival = find_rival(preview, header);
    if (rival && is_output && r->has_phrase && !r->names && preview->rows[rival].names)
        return (struct titles){.count = rival};
    return (struct titles){.count = header,
                           .doubt = rival ? "a line beneath it could name the columns too" : NULL};
}
