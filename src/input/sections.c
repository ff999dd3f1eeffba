#include "input/sections.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_NAME_BYTES = 64, MAX_LISTED_BYTES = 200 };

/* How likely a section is to hold the samples.
 * Version 2 repeats its samples for each application, and for the cloud. The highest rank wins. */
enum rank { NOT_SAMPLES, FOR_CLOUD, FOR_APPLICATION, SAMPLES };

struct heading {
    char name[MAX_NAME_BYTES];
    size_t start, end; /* of its line */
};

static bool is_in(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Whether the bracket at `open` begins a line that has only [Name], quotes and padding. */
static bool read_heading(const struct csv *csv, size_t open, struct heading *heading)
{
    const char *text = csv->text;
    size_t start = open, end = open + 1;
    while (start > csv->at && is_in(text[start - 1], "\" "))
        start--;
    while (end < csv->length && (isalnum((unsigned char)text[end]) || is_in(text[end], "_- ")))
        end++;
    size_t length = end - open - 1;
    if ((start > csv->at && !is_in(text[start - 1], "\r\n")) || end == csv->length ||
        text[end++] != ']' || length < 3 || length >= MAX_NAME_BYTES)
        return false;
    while (end < csv->length && is_in(text[end], "\",;| \t"))
        end++;
    *heading = (struct heading){.start = start, .end = end};
    memcpy(heading->name, text + open + 1, length);
    return end == csv->length || is_in(text[end], "\r\n");
}

static bool next_heading(const struct csv *csv, size_t from, struct heading *heading)
{
    for (const char *open; (open = memchr(csv->text + from, '[', csv->length - from));) {
        from = (size_t)(open - csv->text);
        if (read_heading(csv, from++, heading))
            return true;
    }
    return false;
}

static enum rank rank_of(const char *name)
{
    if (strcasecmp(name, "Data") == 0 || strcasecmp(name, "BCLConvert_Data") == 0)
        return SAMPLES;
    if (strcasecmp(strrchr(name, '_') ?: "", "_Data") != 0)
        return NOT_SAMPLES;
    return strncasecmp(name, "Cloud", 5) == 0 ? FOR_CLOUD : FOR_APPLICATION;
}

/* Whether the text begins with a heading, and another follows. */
static bool has_sections(const struct csv *csv)
{
    struct heading first, second;
    if (!next_heading(csv, csv->at, &first))
        return false;
    for (size_t at = csv->at; at < first.start; at++)
        if (!isspace((unsigned char)csv->text[at]))
            return false;
    return next_heading(csv, first.end, &second);
}

bool sections_select(struct csv *csv, struct error *err)
{
    AUTO(strbuf_free) struct strbuf names = {0};
    struct heading best = {0}, next = {.end = csv->at};
    size_t equals = 0;
    while (next_heading(csv, next.end, &next)) {
        if (names.length < MAX_LISTED_BYTES)
            strbuf_printf(&names, " [%s]", next.name);
        if (rank_of(next.name) > rank_of(best.name))
            best = next, equals = 0;
        equals += rank_of(next.name) && rank_of(next.name) == rank_of(best.name);
    }
    if (!equals && !has_sections(csv))
        return true;
    if (equals != 1) {
        error_note(err, "its sections:%s", strbuf_text(&names));
        error_hint(err, "name the one with the samples [Data], or save it as a file of its own");
        return error_set(err, "the table has sections, and %s of them could hold the samples",
                         equals ? "several" : "none");
    }
    size_t end = next_heading(csv, best.end, &next) ? next.start : csv->length;
    csv_narrow(csv, best.end, end);
    return true;
}
