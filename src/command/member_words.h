/* member_words: what --batch and --gather add to a command: {members}, {by} and {NAME.table}, and a
 * limit on how many members its words can hold. */
#pragma once

#include "command/command.h"

/* Sets those three. `values` has the names so far, and `members_path` is where the list will be. */
bool member_words_add_names(const struct command *command, const struct template_values *values,
                            const char *members_path, struct pairs *names, struct error *err);
/* The text of {members}: the paths of a gather's results, else the inputs, else the ids. */
void member_words_add_list(const struct spec *spec, const struct template_values *values,
                           struct strbuf *text);

/* Refuses a task whose line in that list would break. */
bool member_words_check_listed(const struct task *task, struct error *err);

/* How much of the system's limit the command takes, as fractions: outside and inside the repeated
 * words. The lengths of several sets of members may be added. */
struct command_length {
    double shared, repeated;
};

/* The bytes that the environment leaves for all the words of a command. */
size_t member_words_room(const struct spec *spec);
struct command_length member_words_measure(const struct command *command,
                                           const struct template_values *values, size_t room_bytes);
