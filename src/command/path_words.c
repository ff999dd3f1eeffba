#include "command/path_words.h"

struct path_words {
    struct shell_paths found;
    struct template_path *described; /* for each of those; it owns their words */
};

static struct template_path describe(const struct shell_path *path,
                                     const struct placeholder_list *placeholders)
{
    struct template_path result = {
        path->use, .word = placeholder_as_written(placeholders, &path->text, 0, path->text.count)};
    for (size_t i = 0; i < path->text.count; i++) {
        if (path->text.units[i] > 0)
            continue;
        const struct placeholder *hole =
            &placeholders->items[SHELL_HOLE_INDEX(path->text.units[i])];
        result.varies |= hole->kind != PLACE_START;
        result.repeats |= hole->repeats;
    }
    return result;
}

static struct path_words *path_words_new(struct shell_paths found,
                                         const struct placeholder_list *placeholders)
{
    struct path_words *self = xmalloc(sizeof *self);
    *self = (struct path_words){found, xcalloc(found.count + 1, sizeof *self->described)};
    for (size_t i = 0; i < found.count; i++)
        self->described[i] = describe(&found.items[i], placeholders);
    return self;
}

/* A value that is a path counts wherever it stands. */
struct path_words *path_words_of_command(const struct shell_text *words, size_t count,
                                         const struct placeholder_list *placeholders)
{
    struct shell_paths found = {0};
    shell_paths_of_command(&found, words, count);
    for (size_t i = 0; i < placeholders->count; i++)
        if (placeholders->items[i].kind == PLACE_COLUMN ||
            placeholders->items[i].kind == PLACE_NAME)
            shell_paths_add(&found, &(struct shell_text){&(shell_unit){SHELL_HOLE(i)}, 1},
                            PATH_READ);
    return path_words_new(found, placeholders);
}

struct path_words *path_words_of_value(const struct shell_text *word,
                                       const struct placeholder_list *placeholders)
{
    struct shell_paths found = {0};
    shell_paths_add(&found, word, PATH_READ);
    return path_words_new(found, placeholders);
}

void path_words_free(struct path_words *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->found.count; i++)
        free((char *)self->described[i].word);
    free(self->described);
    shell_paths_free(&self->found);
    free(self);
}

size_t path_words_count(const struct path_words *self)
{
    return self->found.count;
}

struct template_path path_words_at(const struct path_words *self, size_t index)
{
    return self->described[index];
}

const struct shell_text *path_words_text(const struct path_words *self, size_t index)
{
    return &self->found.items[index].text;
}
