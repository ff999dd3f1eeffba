#include "command/wrappers.h"

#include <ctype.h>

#include "os/file.h"

/* Lists are separated by spaces. */
static const struct wrapper {
    const char *names;
    unsigned operands;  /* those before the command, such as `exec` and an image */
    const char *valued; /* the options that a word follows which need not be a number */
} wrappers[] = {
    {"command builtin nohup setsid nice busybox", 0, ""},
    {"exec", 0, "-a"},
    {"env", 0, "-u -C --unset --chdir"},
    {"time", 0, "-f -o --format --output"},
    {"stdbuf", 0, "-i -o -e"},
    {"ionice", 0, "-c --class"},
    {"numactl", 0, "-C -m -N -i"},
    {"sudo", 0, "-u -g -D -p --user --group"},
    {"sshpass", 0, "-f -p -P"},
    {"xvfb-run", 0, "-e -f -s"},
    {"xargs", 0, "-a -d -E -I --arg-file --delimiter"},
    {"timeout", 1, "-s -k --signal --kill-after"},
    {"taskset chrt", 1, ""},
    {"flock", 1, "-w -E --timeout --wait"},
    {"srun", 0,
     "-A -C -D -e -G -i -J -o -p -q -w -x --account --chdir --constraint --cpu-bind --error "
     "--export --gpus --gres --job-name --mpi --nodelist --output --partition --qos"},
    {"mpirun mpiexec", 0, "-H -x -f -host --host -hostfile --hostfile --bind-to --map-by -wdir"},
    {"conda mamba micromamba pixi uv", 1, "-n -p -e --name --prefix --cwd --with --environment"},
    {"apptainer singularity", 2,
     "-B -H -W -o --bind --home --workdir --overlay --pwd --cwd --env --env-file --mount"},
    {"docker podman", 2,
     "-e -u -v -w --env --user --volume --workdir --name --gpus --mount --network "
     "--entrypoint --platform"},
};

static const struct wrapper *find_wrapper(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(wrappers); i++)
        if (str_list_has(wrappers[i].names, ' ', path_base(path)))
            return &wrappers[i];
    return NULL;
}

/* Whether the word begins with a digit, or with something that is known only later. */
static bool may_be_number(const struct shell_word *word)
{
    shell_unit first = word->text.count ? word->text.units[0] : ' ';
    return first < 0 || first >= SHELL_EXPANSION || isdigit(first);
}

size_t wrappers_skip(const struct shell_word *words, size_t count)
{
    const struct wrapper *wrapper = NULL;
    unsigned operands = 0;
    for (size_t at = 0; at < count; at++) {
        AUTO(str_free) char *word = shell_text_outline(&words[at].text);
        if (wrapper && *word == '-') {
            bool may_have_value = at + 1 < count && !strchr(word, '=') && !str_equal(word, "--");
            at += may_have_value && (str_list_has(wrapper->valued, ' ', word) ||
                                     (!operands && may_be_number(&words[at + 1])));
        } else if (operands) {
            operands--;
        } else if (find_wrapper(word)) {
            wrapper = find_wrapper(word);
            operands = wrapper->operands;
        } else if (!strchr(word, '=')) {
            return at;
        }
    }
    return count;
}
