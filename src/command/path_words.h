/* path_words: the words, and parts of words, of one template that may be paths. */
#pragma once

#include "command/placeholder.h"

struct path_words;

/* Nothing that is passed is kept. */
struct path_words *path_words_of_command(const struct shell_text *words, size_t count,
                                         const struct placeholder_list *placeholders);
struct path_words *path_words_of_value(const struct shell_text *word,
                                       const struct placeholder_list *placeholders);
void path_words_free(struct path_words *paths); /* accepts NULL */

size_t path_words_count(const struct path_words *paths);
struct template_path path_words_at(const struct path_words *paths, size_t index);
const struct shell_text *path_words_text(const struct path_words *paths, size_t index);
