#include "host/launchers.h"

#include <ctype.h>
#include <signal.h>

#include "base/clock.h"

enum {
    WORKS_OUTSIDE = 1,
    STARTS_STEPS = 2,
    KILLS_ON_TERM = 4,
};

static const char *const container_verbs[] = {"run", "exec", "start", "up", "build", "wait", NULL};

static const struct launcher_program {
    const char *name;
    unsigned traits;
    const char *const *verbs; /* it works outside only with one of these arguments; NULL: always */
} programs[] = {
    {"srun", WORKS_OUTSIDE | STARTS_STEPS | KILLS_ON_TERM, NULL},
    {"pbsdsh", WORKS_OUTSIDE | STARTS_STEPS, NULL},
    {"pbs_tmrsh", WORKS_OUTSIDE | STARTS_STEPS, NULL},
    {"aprun", WORKS_OUTSIDE | STARTS_STEPS, NULL},
    {"docker", WORKS_OUTSIDE, container_verbs},
    {"docker-compose", WORKS_OUTSIDE, container_verbs},
    {"podman", WORKS_OUTSIDE, container_verbs},
    {"nerdctl", WORKS_OUTSIDE, container_verbs},
    {"sbatch", WORKS_OUTSIDE, (const char *const[]){"--wait", "-W", NULL}},
    {"systemd-run", WORKS_OUTSIDE, (const char *const[]){"--wait", "--pipe", "-P", NULL}},
    {"mpirun", KILLS_ON_TERM, NULL},
    {"mpiexec", KILLS_ON_TERM, NULL},
    {"orterun", KILLS_ON_TERM, NULL},
    {"prterun", KILLS_ON_TERM, NULL},
};

static const struct launcher_program *find(const struct tree_member *member, unsigned trait)
{
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        if ((programs[i].traits & trait) && str_equal(programs[i].name, member->stat.name))
            return &programs[i];
    return NULL;
}

static bool has_argument(pid_t pid, const char *const *wanted)
{
    char words[PROC_TEXT_BYTES] = {0};
    proc_read(pid, "cmdline", words);
    for (const char *word = words; word < words + sizeof words && *word; word += strlen(word) + 1)
        for (size_t i = 0; wanted[i]; i++)
            if (str_equal(word, wanted[i]))
                return true;
    return false;
}

enum outside_work launchers_find(const struct tree *tree)
{
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct launcher_program *program = find(tree_at(tree, i), WORKS_OUTSIDE);
        if (program && (!program->verbs || has_argument(tree_at(tree, i)->pid, program->verbs)))
            return program->traits & STARTS_STEPS ? OUTSIDE_STEP : OUTSIDE_SERVICE;
    }
    return OUTSIDE_NONE;
}

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static bool is_in_comment_line(const char *text, const char *at)
{
    while (at > text && at[-1] != '\n')
        at--;
    return at[strspn(at, " \t")] == '#';
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || !is_word_part(at[-1])) && !is_word_part(at[strlen(word)]) &&
            !is_in_comment_line(text, at))
            return true;
    return false;
}

bool launchers_named_in(const char *text)
{
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        if ((programs[i].traits & STARTS_STEPS) && has_word(text, programs[i].name))
            return true;
    return false;
}

void launchers_terminate_others(struct tree *tree)
{
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    for (size_t i = 0; i < tree_count(tree); i++)
        if (!find(tree_at(tree, i), KILLS_ON_TERM))
            kill(tree_at(tree, i)->pid, SIGTERM);
}
