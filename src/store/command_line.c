#include "store/command_line.h"

#include "store/private_files.h"
#include "store/tasks.h"

enum { MIN_LISTED_WORDS = 100 };

static uint32_t count_matches(const struct strvec *words, size_t at, const struct tasklist *tasks,
                              size_t from)
{
    uint32_t count = 0;
    while (at + count < words->count && from + count < tasks->count &&
           str_equal(words->items[at + count], tasks->items[from + count].input))
        count++;
    return count;
}

/* The id of a file that was given as ./NAME is NAME. */
static const struct task *task_of_word(const struct tasklist *tasks, const char *word)
{
    const struct task *task = tasklist_find(tasks, word);
    return task || !str_starts(word, "./") ? task : tasklist_find(tasks, word + 2);
}

struct listed_words command_line_find_listed(const struct strvec *words,
                                             const struct tasklist *tasks)
{
    struct listed_words longest = {0};
    for (uint32_t at = 0; at < words->count;) {
        const struct task *task = task_of_word(tasks, words->items[at]);
        uint32_t from = task ? (uint32_t)(task - tasks->items) : 0;
        uint32_t count = task ? count_matches(words, at, tasks, from) : 0;
        if (count >= MIN_LISTED_WORDS && count > longest.count)
            longest = (struct listed_words){at, from, count};
        at += MAX(count, 1);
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
        private_file_read_words(ledger->rundir, header->run_number, "command", &private);
    const struct strvec *rest = private.count ? &private : &header->command_line;
    struct listed_words listed = header->listed_words;
    AUTO(tasklist_free) struct tasklist tasks = {0};
    if (listed.at > rest->count || (listed.count && !load_listed(ledger, header, &tasks)))
        return false;
    for (size_t i = 0; i < listed.at; i++)
        strvec_push(words, rest->items[i]);
    for (size_t i = 0; i < listed.count; i++)
        strvec_push(words, tasks.items[listed.from + i].input);
    for (size_t i = listed.at; i < rest->count; i++)
        strvec_push(words, rest->items[i]);
    return words->count > 0;
}
