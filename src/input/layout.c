#include "input/layout.h"

#include <strings.h>

#include "base/show.h"
#include "input/columns.h"
#include "input/header.h"
#include "input/sections.h"

/* One delimiter, tried. */
struct delimiter_trial {
    struct preview preview;
    struct header_choice header;
};

struct layout_search {
    struct csv start;
    const struct layout_options *options;
    struct strvec given;
};

static void trial_free(struct delimiter_trial *trial)
{
    preview_free(&trial->preview);
}

static void trial_swap(struct delimiter_trial *a, struct delimiter_trial *b)
{
    struct delimiter_trial held = *a;
    *a = *b;
    *b = held;
}

static struct delimiter_trial try_delimiter(const struct layout_search *search, char delimiter)
{
    struct delimiter_trial trial = {0};
    struct csv csv = search->start;
    bool is_output = search->options->promised;
    csv.delimiter = delimiter;
    preview_take(&trial.preview, csv);
    trial.header = search->given.count
                       ? header_find_named(&trial.preview, &search->given, is_output)
                       : header_find(&trial.preview, is_output);
    return trial;
}

static bool occurs(const struct layout_search *search, char delimiter)
{
    return memchr(search->start.text, delimiter, search->start.length);
}

/* Excel's first line, "sep=;". Moves past it, and returns the delimiter; else '\0'. */
static char read_declared_delimiter(struct csv *csv)
{
    const char *text = csv->text + (csv->text[0] == '"');
    if (strncasecmp(text, "sep=", 4) != 0 || !text[4] || strchr("\r\n\"", text[4]))
        return '\0';
    size_t length = 5 + strspn(text + 5, "\",; \t");
    if (text[length] && !strchr("\r\n", text[length]))
        return '\0';
    csv_narrow(csv, (size_t)(text + length - csv->text), csv->length);
    return text[4];
}

/* How well a delimiter fits. One that gives as many cells as there are names beats any other. */
static size_t score(const struct layout_search *search, const struct delimiter_trial *trial)
{
    const struct header_choice *header = &trial->header;
    char delimiter = trial->preview.delimiter;
    bool may_stray = delimiter == '|' || (search->options->promised == '\t' && delimiter != '\t');
    if (!search->given.count)
        return may_stray && header->titles && delimiter != '|' && !header->names->names
                   ? 0
                   : header->agreeing;
    if (header->verdict == HEADER_OTHER_WIDTH)
        return may_stray ? 0 : header->agreeing;
    return header->agreeing ? SIZE_MAX / 2 + header->agreeing : 0;
}

static bool choose_delimiter(const struct layout_search *search, struct delimiter_trial *best,
                             struct error *err)
{
    char promised = search->options->promised;
    bool has_rival = false;
    *best = try_delimiter(search, promised ?: ',');
    for (const char *candidate = promised == '\t' ? ",;|" : ";\t|"; *candidate; candidate++) {
        if (!occurs(search, *candidate))
            continue;
        AUTO(trial_free) struct delimiter_trial trial = try_delimiter(search, *candidate);
        size_t fit = score(search, &trial), best_fit = score(search, best);
        bool ties = fit && fit == best_fit && !promised;
        bool casts_doubt =
            *candidate == ';' && trial.header.verdict == HEADER_OR_TITLE && !best_fit && !promised;
        if (fit > best_fit || casts_doubt || (ties && *candidate == '\t')) {
            trial_swap(best, &trial);
            has_rival = false;
        } else {
            has_rival |= ties && *candidate == ';';
        }
    }
    if (!has_rival)
        return true;
    error_hint(err, "make the first line 'sep=,' or 'sep=;'");
    return error_set(
        err, "the table is ambiguous: either commas or semicolons could separate its cells");
}

enum spacing { NOT_SPACED, SPACED, MAY_BE_SPACED, UNEVENLY_SPACED };

/* Rows of several words with values among them, as from ps or df, are not one column of text.
 * A header of one word says that they are. The second line may be a header beneath a title. */
static enum spacing judge_uneven_words(const struct preview *words)
{
    if (words->count < 2 || words->rows[0].count == 1)
        return NOT_SPACED;
    size_t min_values = words->rows[0].count > 2 ? 1 : 2;
    for (size_t i = words->count > 2 ? 2 : 1; i < words->count; i++)
        if (words->rows[i].count < 3 || words->rows[i].values < min_values)
            return NOT_SPACED;
    return UNEVENLY_SPACED;
}

/* Decides whether spaces separate the cells.
 * Spaces also stand within cells, so they separate only where every line has as many words. */
static enum spacing judge_words(const struct delimiter_trial *trial, bool is_output)
{
    const struct header_choice *header = &trial->header;
    const struct record *names = header->names, *rows = trial->preview.rows;
    size_t count = trial->preview.count;
    if (!names || header->width < 2 || header->agreeing != 1 + count - header->first)
        return judge_uneven_words(&trial->preview);
    if (header->titles && !(is_output || names->after_gap || names->names > 1 || names->mark))
        return columns_headed(names, &trial->preview, header->first) > 1
                   ? MAY_BE_SPACED
                   : judge_uneven_words(&trial->preview);
    bool is_aligned = names->is_aligned, has_values = false,
         starts_alike = count > header->first + 1;
    for (const struct record *r = rows + header->first; r < rows + count; r++) {
        if (strchr(",;", r->cells[0][MAX(strlen(r->cells[0]), 1) - 1]) && r->cells[0][0])
            return NOT_SPACED;
        is_aligned |= r->is_aligned;
        has_values |= r->values > 0;
        starts_alike &= str_equal(r->cells[0], rows[header->first].cells[0]);
    }
    if (header->verdict == HEADER_MISSING)
        return SPACED;
    if (header->first == count)
        return is_aligned ? SPACED : NOT_SPACED;
    /* "Sample name" above "Mouse 1", or "time point" above "day 1" and "day 2". */
    bool may_be_one = header->width == 2 && (cell_is_key_name(names->cells[1]) || starts_alike);
    bool has_names = header->width > 2 && names->names > 1;
    return is_aligned || has_names || (has_values && !may_be_one) ? SPACED : MAY_BE_SPACED;
}

static bool consider_spaces(const struct layout_search *search, struct delimiter_trial *best,
                            struct error *err)
{
    const struct header_choice *so_far = &best->header;
    /* Commas between thousands cut up the rows of an aligned table, but not its header. */
    bool is_settled = so_far->agreeing && (!so_far->titles || best->preview.delimiter != ',');
    if (search->given.count)
        is_settled = search->given.count == 1 || score(search, best) > SIZE_MAX / 2;
    if (is_settled || !occurs(search, ' '))
        return true;
    AUTO(trial_free) struct delimiter_trial words = try_delimiter(search, ' ');
    if (search->given.count) {
        if (score(search, &words) > (so_far->agreeing ? SIZE_MAX / 2 : 0))
            trial_swap(best, &words);
        return true;
    }
    enum spacing spacing = judge_words(&words, search->options->promised);
    if (spacing == SPACED &&
        (!so_far->agreeing || (words.header.width > 2 && !words.header.titles)))
        trial_swap(best, &words);
    if (spacing == SPACED || spacing == NOT_SPACED || so_far->agreeing ||
        so_far->verdict == HEADER_OR_TITLE)
        return true;
    if (spacing == UNEVENLY_SPACED) {
        error_hint(err,
                   "separate the cells by tabs or commas; if there is one column, name it "
                   "with %s",
                   search->options->flag ?: "one word");
        return error_set(err,
                         "spaces seem to separate the cells, but the lines from line %u on "
                         "differ in their number of words",
                         words.preview.rows[0].line);
    }
    AUTO(str_free)
    char *names = strvec_join(&(struct strvec){words.header.names->cells, words.header.width}, ",");
    error_hint(err,
               "separate the cells by commas or tabs, or name the columns: %s '%.200s', or "
               "'%.200s' for one",
               search->options->flag ?: "as", names,
               so_far->names ? so_far->names->cells[0] : "NAME");
    return error_set(err,
                     "line %u is ambiguous: its spaces may separate %zu columns, or be part of "
                     "one name",
                     words.header.line, words.header.width);
}

static bool refuse_missing(const struct layout_search *search, const struct header_choice *header,
                           struct error *err)
{
    static const char *const examples[] = {"A", "A,B", "A,B,C", "A,B,C,..."};
    const struct layout_options *options = search->options;
    if (options->flag)
        error_hint(err,
                   "name its %zu column%s with %s %s; if that line is the header, repeat its "
                   "names there",
                   header->width, plural((int64_t)header->width), options->flag,
                   examples[MIN(header->width, ARRAY_LEN(examples)) - 1]);
    else
        error_hint(err, "add a first line that names the columns");
    return error_set(err, "%s: line %u looks like data, since it has '%.60s'",
                     options->promised ? "it needs a header" : "the table has no header",
                     header->line, header->detail);
}

static bool check_verdict(const struct layout_search *search, const struct header_choice *header,
                          struct error *err)
{
    const char *flag = search->options->flag;
    switch (header->verdict) {
    case HEADER_FOUND:
        return true;
    case HEADER_MISSING:
        return refuse_missing(search, header, err);
    case HEADER_OR_TITLE:
        error_note(err, "%s", header->detail);
        if (flag)
            error_hint(err, "remove it if it is a title, or repeat the header's names in %s%s",
                       flag, header->width > 1 ? "" : "; quote each cell that holds a comma");
        else
            error_hint(err, "remove it if it is a title");
        return error_set(err, "line %u is ambiguous: it may be a title or the header",
                         header->line);
    case HEADER_OR_ROW:
        error_hint(err, "leave out %s, or begin that line with '# '", flag);
        return error_set(err, "line %u looks like a header, with other names than %s gives",
                         header->line, flag);
    case HEADER_OTHER_WIDTH:
        error_hint(err, "give a name for each column; begin a title with '# '");
        return error_set(err, "line %u has %zu cell%s, but %s names %zu", header->line,
                         header->width, plural((int64_t)header->width), flag, search->given.count);
    case HEADER_NO_ROW:
        error_hint(err,
                   "remove it or begin it with '# '; if it is data, move it among the other rows");
        return error_set(err, "line %u looks like a row of %s, not of data", header->line,
                         header->detail);
    }
    return false;
}

static void take_names(const struct layout_search *search, const struct record *header,
                       struct layout *layout)
{
    if (search->given.count || !header) {
        strvec_extend(&layout->names, &search->given);
        return;
    }
    layout->header_line = header->line;
    layout->is_spaced = header->is_spaced;
    /* In a user's table, the mark of #CHROM is part of the name, as it is of the rows' JSON. */
    const char *first = header->cells[0];
    bool keeps_mark = !search->options->promised && first[strspn(first, "#")] != ' ';
    for (size_t i = 0; i < header->count; i++)
        strvec_push(&layout->names, i            ? header->cells[i]
                                    : keeps_mark ? first
                                                 : header_unmarked(first));
}

static bool is_plain_above(const struct record *names, const struct record *rows, size_t count)
{
    for (const struct record *row = rows; row < rows + count; row++)
        for (size_t i = 0; row->line > names->line && i < MIN(names->count, row->count); i++)
            if (!cell_is_plain_above(names->cells[i], row->cells[i]))
                return false;
    return true;
}

static bool is_plain(const struct preview *preview, const struct header_choice *header)
{
    const struct record *names = header->names;
    return names && names->mark == MARK_NONE && header->rows_after == names->line &&
           cells_are_plain(names->cells, names->count) &&
           is_plain_above(names, preview->rows, preview->count) &&
           (!preview->comment_count ||
            is_plain_above(names, preview->comments, preview->comment_count));
}

bool layout_find(struct csv *csv, const struct layout_options *options, struct layout *layout,
                 struct error *err)
{
    char declared = read_declared_delimiter(csv);
    if (!sections_select(csv, err))
        return false;
    AUTO(strvec_free) struct strvec given = {0};
    if (options->columns)
        strvec_split(&given, options->columns, ',');
    struct layout_search search = {*csv, options, given};
    AUTO(trial_free) struct delimiter_trial best = {0};
    if (declared)
        best = try_delimiter(&search, declared);
    else if (!choose_delimiter(&search, &best, err) || !consider_spaces(&search, &best, err))
        return false;
    csv->delimiter = best.preview.delimiter;
    layout->rows_after = best.header.rows_after;
    layout->is_plain = !given.count && is_plain(&best.preview, &best.header);
    take_names(&search, best.header.names, layout);
    return check_verdict(&search, &best.header, err);
}
