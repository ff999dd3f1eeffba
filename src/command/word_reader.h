/* word_reader: finds the placeholders in the words of a template, and remembers the braces that
 * were none. */
#pragma once

#include "command/placeholder.h"

struct word_reader;

/* One word to read. */
struct template_source {
    const struct strvec *words;
    size_t index;
    bool is_script;
    const struct template_options *options;
};

struct word_reader *word_reader_new(void);
void word_reader_free(struct word_reader **reader); /* for AUTO */

/* Both fill a zeroed word, and add its placeholders to the list. Under --cd-out, the second puts
 * the start directory before a relative program or script. */
void word_reader_read_value(struct word_reader *reader, const struct template_source *source,
                            struct placeholder_list *list, struct shell_text *word);
void word_reader_read_argument(struct word_reader *reader, struct template_source source,
                               struct placeholder_list *list, struct shell_text *word);
/* Whether a command of one word needs a shell, for what it has outside its placeholders. */
bool word_reader_needs_shell(const struct strvec *words, const struct template_options *options);

/* Of all that it has read, as in command/template.h. */
bool word_reader_has_mistake(const struct word_reader *reader);
bool word_reader_check_braces(const struct word_reader *reader, struct error *err);
const struct strvec *word_reader_warnings(const struct word_reader *reader);
const struct strvec *word_reader_strays(const struct word_reader *reader);
const struct strvec *word_reader_hidden_columns(const struct word_reader *reader);
