#include "store/command_line.h"

#include "store/private_files.h"
#include "store/tasks.h"

enum { MIN_LISTED_WORDS = 100 };

/* The input as it was typed. A task's input lacks the "./" before a path and the "/" after it,
 * which globs often give. */
static char *word_of(const struct task *task, struct listed_words listed)
{
    return str_printf("%s%s%s", listed.dot_slash ? "./" : "", task->input,
                      listed.end_slash ? "/" : "");
}

static struct listed_words stretch_at(const struct strvec *words, uint32_t at,
                                      const struct tasklist *tasks)
{
    const char *word = words->items[at];
    struct listed_words listed = {.at = at};
    const struct task *first = tasklist_find(tasks, word);
    if (!first) {
        listed.dot_slash = str_starts(word, "./");
        AUTO(str_free) char *id = str_dup(word + (listed.dot_slash ? 2 : 0));
        listed.end_slash = str_ends(id, "/");
        id[strlen(id) - listed.end_slash] = '\0';
        first = tasklist_find(tasks, id);
    }
    if (!first)
        return listed;
    listed.from = (uint32_t)(first - tasks->items);
    for (size_t most = MIN(words->count - at, tasks->count - listed.from);
         listed.count < most && first[listed.count].input; listed.count++) {
        AUTO(str_free) char *expected = word_of(&first[listed.count], listed);
        if (!str_equal(words->items[at + listed.count], expected))
            break;
    }
    return listed;
}

struct listed_words command_line_find_listed(const struct strvec *words,
                                             const struct tasklist *tasks)
{
    struct listed_words longest = {0};
    for (uint32_t at = 0; at < words->count;) {
        struct listed_words listed = stretch_at(words, at, tasks);
        if (listed.count >= MIN_LISTED_WORDS && listed.count > longest.count)
            longest = listed;
        at += MAX(listed.count, 1);
    }
    return longest;
}

void command_line_shorten(const struct strvec *words, struct listed_words listed,
                          struct strvec *rest)
{
    for (size_t i = 0; i < words->count; i++)
        if (i < listed.at || i >= (size_t)listed.at + listed.count)
            strvec_push(rest, words->items[i]);
}

static bool load_listed(const struct ledger *ledger, const struct header *header,
                        struct tasklist *tasks)
{
    struct listed_words listed = header->listed_words;
    /* Reading changes only the ledger's warnings. */
    if (!tasks_load_list((struct ledger *)ledger, header->tasks, tasks) ||
        (size_t)listed.from + listed.count > tasks->count)
        return false;
    for (size_t i = 0; i < listed.count; i++)
        if (!tasks->items[listed.from + i].input)
            return false;
    return true;
}

bool command_line_read(const struct ledger *ledger, const struct header *header, bool with_secrets,
                       struct strvec *words)
{
    AUTO(strvec_free) struct strvec private = {0};
    if (with_secrets)
        private_file_read_words(ledger_rundir(ledger), header->run_number, "command", &private);
    const struct strvec *rest = private.count ? &private : &header->command_line;
    struct listed_words listed = header->listed_words;
    AUTO(tasklist_free) struct tasklist tasks = {0};
    if (listed.at > rest->count || (listed.count && !load_listed(ledger, header, &tasks)))
        return false;
    for (size_t i = 0; i < listed.at; i++)
        strvec_push(words, rest->items[i]);
    for (size_t i = 0; tasks.items && i < listed.count; i++)
        strvec_take(words, word_of(&tasks.items[listed.from + i], listed));
    for (size_t i = listed.at; i < rest->count; i++)
        strvec_push(words, rest->items[i]);
    return words->count > 0;
}
