#include "command/private_values.h"

#include <ctype.h>
#include <unistd.h>

#include "os/file.h"

enum { MIN_PART_BYTES = 4 }; /* a shorter value is in many a file's name by chance */

static void add_value(struct strvec *values, const char *value)
{
    if (value && *value && !strvec_has(values, value))
        strvec_push(values, value);
}

static void add_fixed_parts(struct strvec *values, const char *template)
{
    add_value(values, template);
    for (const char *at = template; *at; at += *at != '\0') {
        AUTO(str_free) char *part = str_ndup(at, strcspn(at, "{"));
        add_value(values, part);
        at = strchrnul(at + strlen(part), '}');
    }
}

void private_values_list(const struct spec *spec, const char *text, struct strvec *values)
{
    for (size_t i = 0; i < spec->env.count; i++)
        add_fixed_parts(values, spec->env.items[i].text);
    for (const char *at = text; (at = strchr(at, '$'));) {
        at += 1 + (at[1] == '{');
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        AUTO(str_free) char *name = str_ndup(at, length);
        add_value(values, getenv(name));
    }
}

/* Whether the value is the word, or has it between separators, as in "user=WORD". */
static bool has_word(const char *value, const char *word)
{
    for (const char *at = value; *word && (at = strstr(at, word)); at++)
        if ((at == value || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

bool private_values_may_give(const struct strvec *values, const char *word)
{
    bool overlaps = false;
    for (size_t i = 0; i < values->count && !overlaps; i++)
        overlaps = has_word(values->items[i], word) ||
                   (strlen(values->items[i]) >= MIN_PART_BYTES && strstr(word, values->items[i]));
    AUTO(str_free)
    char *folder = overlaps && *word && strchr(word + 1, '/') ? path_dir(word) : NULL;
    return overlaps && !(folder && access(folder, F_OK) == 0);
}
