#include "command/member_words.h"

#include <unistd.h>

#include "base/show.h"
#include "os/file.h"

#define MAX_ARGUMENT_BYTES (128 * KIB) /* Linux's limit on one, which a script is */
#define USUAL_COMMAND_BYTES (2 * MIB)  /* under the usual limit on the stack, as a job may have */
#define SPARE_BYTES (16 * KIB)         /* for snug's own variables, and a wrapper */

bool member_words_add_names(const struct command *command, const struct template_values *values,
                            const char *members_path, struct pairs *names, struct error *err)
{
    const struct spec *spec = command_spec(command);
    if (command_adds_name(command, "members"))
        pairs_set(names, "members", members_path);
    for (size_t i = 0; i < spec->gather.count; i++) {
        AUTO(str_free) char *name = str_printf("%s.table", spec->gather.items[i]);
        AUTO(str_free) char *path = str_printf("%s/%s.csv", spec->dir, spec->gather.items[i]);
        AUTO(str_free) char *absolute = path_absolute(path);
        pairs_set(names, name, absolute);
    }
    if (!command_adds_name(command, "by"))
        return true;
    AUTO(str_free)
    char *value = spec->gather.count
                      ? str_dup(values->task->id)
                      : template_expand_value(command_options(command)->by, values, err);
    pairs_set(names, "by", value);
    return value != NULL;
}

void member_words_add_list(const struct spec *spec, const struct template_values *values,
                           struct strbuf *text)
{
    AUTO(map_free) struct map given = {0};
    for (uint32_t i = 0; i < values->member_count; i++) {
        const struct template_member *member = &values->members[i];
        size_t results = spec->gather.count ? member->names->count : 0;
        for (size_t k = 0; k < results; k++)
            if (map_add(&given, member->names->items[k].value, i) == i)
                strbuf_printf(text, "%s\n", member->names->items[k].value);
        if (results)
            continue;
        bool is_path = member->task->kind == TASK_FILE || member->task->kind == TASK_DIR;
        AUTO(str_free)
        char *absolute = is_path && spec->cd_out ? path_absolute(member->task->input) : NULL;
        strbuf_printf(text, "%s\n", absolute ?: member->task->input ?: member->task->id);
    }
}

bool member_words_check_listed(const struct task *task, struct error *err)
{
    if (!strchr(task->input ?: task->id, '\n'))
        return true;
    error_hint(err, "write {} instead, which takes any name");
    return error_set(err, "{members} has a line for each member, and '%s' holds a line break",
                     task->input ?: task->id);
}

size_t member_words_room(const struct spec *spec)
{
    int64_t room = MIN(sysconf(_SC_ARG_MAX), USUAL_COMMAND_BYTES) - SPARE_BYTES;
    for (char **variable = environ; *variable; variable++)
        room -= (int64_t)(strlen(*variable) + 1 + sizeof *variable);
    for (size_t i = 0; i < spec->env.count; i++) /* each has up to two copies, for containers */
        room -= 3 * (int64_t)strlen(spec->env.items[i].text);
    return (size_t)MAX(room, SPARE_BYTES);
}

struct command_length member_words_measure(const struct command *command,
                                           const struct template_values *values, size_t room_bytes)
{
    struct command_length most = {0};
    for (int part = COMMAND_MAIN; part <= COMMAND_CHECK; part++) {
        const struct template *template = command_template_of(command, part);
        struct template_length length =
            template ? template_measure(template, values) : (struct template_length){0};
        /* A script's values are in the environment of its programs too. */
        double room = (double)(length.is_in_script
                                   ? MIN(room_bytes / 2, (size_t)(MAX_ARGUMENT_BYTES - 4 * KIB))
                                   : room_bytes);
        most.shared = MAX(most.shared, (double)length.shared / room);
        most.repeated = MAX(most.repeated, (double)length.repeated / room);
    }
    return most;
}
