#include "scheduler/script.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/show.h"
#include "base/text.h"
#include "scheduler/words.h"

/* ---- The user's own arguments ---- */

/* The value of --name=V, --name V, -xV or -x V at words[*at], moving *at to its last word. */
static const char *option_at(const struct strvec *words, size_t *at, const char *name, char letter)
{
    const char *word = words->items[*at], *rest;
    if (name && str_starts(word, "--") && str_starts(word + 2, name)) {
        rest = word + 2 + strlen(name);
        if (*rest && *rest != '=' && *rest != ' ')
            return NULL;
    } else if (letter && word[0] == '-' && word[1] == letter) {
        rest = word + 2;
    } else {
        return NULL;
    }
    if (*rest)
        return rest + (*rest == '=' || *rest == ' ');
    return *at + 1 < words->count ? words->items[++*at] : "";
}

const char *script_slurm_option(const struct spec *spec, const char *name, char letter)
{
    const char *last = NULL;
    for (size_t i = 0; i < spec->submit_args.count; i++) {
        const char *value = option_at(&spec->submit_args, &i, name, letter);
        last = value ? value : last;
    }
    return last;
}

/* "-l place=excl" given as one word is two for the scheduler. */
static void add_user_word(struct strvec *argv, const char *word)
{
    size_t length = strcspn(word, " =");
    if (word[0] == '-' && word[length] == ' ') {
        strvec_take(argv, str_ndup(word, length));
        word += length + 1;
    }
    strvec_push(argv, word);
}

/* ---- Slurm ---- */

/* One option from snug's value and the user's, either of which may be NULL. */
static void add_merged(struct strvec *argv, const char *name, const char *ours, const char *joint,
                       const char *theirs)
{
    if (ours && theirs)
        strvec_take(argv, str_printf("--%s=%s%s%s", name, ours, joint, theirs));
    else if (ours || theirs)
        strvec_take(argv, str_printf("--%s=%s", name, ours ? ours : theirs));
}

static char *bracketed(const char *constraint, bool needed)
{
    return constraint && needed && strchr(constraint, '|') ? str_printf("(%s)", constraint)
                                                           : str_dup(constraint);
}

static void add_slurm_placement(struct strvec *argv, const struct order *order)
{
    const struct placement *place = order->placement;
    add_merged(argv, "partition", place->partition, "", NULL);
    const char *constraint = script_slurm_option(order->spec, "constraint", 'C');
    AUTO(str_free) char *ours = bracketed(place->constraint, constraint != NULL);
    AUTO(str_free) char *theirs = bracketed(constraint, ours != NULL);
    add_merged(argv, "constraint", ours, "&", theirs);
    AUTO(str_free) char *gres = NULL;
    if (order->request.gpus > 0)
        gres = str_printf("gpu:%s%s%d", place->gpu_type ? place->gpu_type : "",
                          place->gpu_type ? ":" : "", order->request.gpus);
    add_merged(argv, "gres", gres, ",", script_slurm_option(order->spec, "gres", 0));
    AUTO(str_free) char *hosts = place->exclude.count ? words_fold_hosts(&place->exclude) : NULL;
    add_merged(argv, "exclude", hosts, ",", script_slurm_option(order->spec, "exclude", 'x'));
}

static char *join_ids(const char *start, const struct strvec *ids)
{
    if (!ids || !ids->count)
        return NULL;
    AUTO(str_free) char *list = strvec_join(ids, ":");
    return str_printf("%s:%s", start, list);
}

/* Slurm drops a backslash from the path of the log, and then expands nothing in it. PBS reads a
 * colon as a host's name, and may hand the path to a shell when it copies the file. For any other
 * path, the script opens the log itself. */
static bool takes_log_path(enum backend kind, const char *path)
{
    for (; *path; path++)
        if (kind == ON_SLURM ? *path == '\\'
                             : !isalnum((unsigned char)*path) && !strchr("/._-+", *path))
            return false;
    return true;
}

static void add_slurm_log(struct strvec *argv, const struct order *order)
{
    AUTO(strbuf_free) struct strbuf path = {0};
    for (const char *at = order->log_stem; *at; at++)
        strbuf_add(&path, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    strbuf_puts(&path, order->count > 1 ? ".%a.log" : ".0.log");
    add_merged(argv, "output", takes_log_path(ON_SLURM, order->log_stem) ? path.data : "/dev/null",
               "", NULL);
    add_merged(argv, "chdir", order->cwd, "", NULL);
}

static char *index_range(const struct order *order)
{
    if (order->throttle > 0 && order->throttle < order->count)
        return str_printf("0-%u%%%u", order->count - 1, order->throttle);
    return str_printf("0-%u", order->count - 1);
}

static void slurm_command(struct strvec *argv, const struct order *order)
{
    const struct request *request = &order->request;
    strvec_split(argv, "sbatch --parsable --no-requeue --open-mode=append --nodes=1 --ntasks=1",
                 ' ');
    strvec_take(argv, str_printf("--job-name=%s", order->name));
    AUTO(str_free) char *range = order->count > 1 ? index_range(order) : NULL;
    add_merged(argv, "array", range, "", NULL);
    strvec_take(argv, str_printf("--cpus-per-task=%d", request->cpus));
    /* --mem=0 would take the whole node, and --time=0 would wait for ever. */
    if (request->mem_bytes > 0)
        strvec_take(argv,
                    str_printf("--mem=%lldM", (long long)((request->mem_bytes + MIB - 1) / MIB)));
    if (request->time_s > 0)
        strvec_take(argv, str_printf("--time=%lld", (long long)((request->time_s + 59) / 60)));
    add_slurm_placement(argv, order);
    add_slurm_log(argv, order);
    add_merged(argv, "account", order->spec->account, "", NULL);
    AUTO(str_free) char *after = join_ids("afterany", order->after);
    add_merged(argv, "dependency", after, ",", script_slurm_option(order->spec, "dependency", 'd'));
    const struct strvec *words = &order->spec->submit_args;
    for (size_t i = 0; i < words->count; i++)
        if (!option_at(words, &i, "constraint", 'C') && !option_at(words, &i, "exclude", 'x') &&
            !option_at(words, &i, "gres", 0) && !option_at(words, &i, "dependency", 'd'))
            add_user_word(argv, words->items[i]);
}

/* ---- PBS ---- */

static void add_pair(struct strvec *argv, const char *flag, char *owned)
{
    if (owned) {
        strvec_push(argv, flag);
        strvec_take(argv, owned);
    }
}

static char *pbs_select(const struct order *order)
{
    AUTO(pairs_free) struct pairs extra = {0};
    const struct pairs *placed = &order->placement->select;
    for (size_t i = 0; i < placed->count; i++)
        pairs_set(&extra, placed->items[i].name, placed->items[i].value);
    for (size_t i = 0; i < order->spec->select.count; i++)
        pairs_set(&extra, order->spec->select.items[i].name, order->spec->select.items[i].text);
    struct strbuf out = {0};
    strbuf_printf(&out, "select=1:ncpus=%d", order->request.cpus);
    if (order->request.mem_bytes > 0)
        strbuf_printf(&out, ":mem=%lldmb", (long long)((order->request.mem_bytes + MIB - 1) / MIB));
    if (order->request.gpus > 0)
        strbuf_printf(&out, ":ngpus=%d", order->request.gpus);
    for (size_t i = 0; i < extra.count; i++)
        strbuf_printf(&out, ":%s=%s", extra.items[i].name, extra.items[i].value);
    return strbuf_take(&out);
}

static mode_t current_umask(void)
{
    mode_t mask = umask(022);
    umask(mask);
    return mask;
}

static void pbs_command(struct strvec *argv, const struct order *order)
{
    /* -f: no copy of qsub stays behind to finish a submission that was given up. */
    strvec_split(argv, "qsub -f -V -j oe -m n", ' ');
    add_pair(argv, "-N", str_dup(order->name));
    if (order->count > 1)
        add_pair(argv, "-J", index_range(order));
    else
        add_pair(argv, "-r", str_dup("n")); /* which PBS refuses for an array */
    add_pair(argv, "-l", pbs_select(order));
    long long seconds = order->request.time_s;
    if (seconds > 0)
        add_pair(argv, "-l",
                 str_printf("walltime=%02lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60,
                            seconds % 60));
    add_pair(argv, "-q", str_dup(order->placement->partition));
    add_pair(argv, "-A", str_dup(order->spec->account));
    add_pair(argv, "-P", str_dup(order->spec->project));
    add_pair(
        argv, "-o",
        takes_log_path(ON_PBS, order->log_stem)
            ? str_printf("%s.%s.log", order->log_stem, order->count > 1 ? "^array_index^" : "0")
            : str_dup("/dev/null"));
    add_pair(argv, "-W", str_printf("umask=%04o", current_umask()));
    add_pair(argv, "-W", join_ids("depend=afterany", order->after));
    for (size_t i = 0; i < order->spec->submit_args.count; i++)
        add_user_word(argv, order->spec->submit_args.items[i]);
}

void script_submit_command(struct strvec *argv, enum backend kind, const struct order *order)
{
    (kind == ON_PBS ? pbs_command : slurm_command)(argv, order);
}

/* ---- The script ---- */

char *script_log_path(const char *log_stem, uint32_t index)
{
    return str_printf("%s.%u.log", log_stem, index);
}

static void add_line(struct strbuf *out, const char *before, const char *word, const char *after)
{
    strbuf_puts(out, before);
    text_add_quoted(out, word);
    strbuf_printf(out, "%s\n", after);
}

/* A login shell resets PATH, and PBS overrides the thread count. */
static void restore_variables(struct strbuf *out, enum backend kind, bool login)
{
    if (getenv("PATH") && (login || kind == ON_PBS))
        add_line(out, "export PATH=", getenv("PATH"), ":\"$PATH\"");
    if (kind != ON_PBS)
        return;
    const char *threads = getenv("OMP_NUM_THREADS");
    if (threads && scheduler_enclosing_job().kind != ON_PBS)
        add_line(out, "export OMP_NUM_THREADS=", threads, "");
    else
        strbuf_puts(out, "unset OMP_NUM_THREADS\n");
}

void script_write(struct strbuf *out, enum backend kind, const struct order *order)
{
    const char *index = order->count == 1 ? "0"
                        : kind == ON_PBS  ? "$PBS_ARRAY_INDEX"
                                          : "$SLURM_ARRAY_TASK_ID";
    /* Directives are read only up to the first command, so no user's text can become one. */
    strbuf_printf(out, "#!%s\nsnug_index=%s\n", order->setup ? "/bin/bash -l" : "/bin/sh", index);
    strbuf_printf(out,
                  "unseen() { printf 'snug: this node cannot see %%s\\n' \"$1\" >&2; exit %d; }\n",
                  JOB_EXIT_UNSEEN);
    add_line(out, "snug_program=", order->command->items[0], "");
    add_line(out, "snug_cwd=", order->cwd, "");
    strbuf_puts(out, "[ -e \"$snug_program\" ] || unseen \"$snug_program\"\n");
    if (!takes_log_path(kind, order->log_stem))
        add_line(out, "exec >>", order->log_stem, ".\"$snug_index\".log 2>&1");
    restore_variables(out, kind, order->setup != NULL);
    static const char enter[] = "cd \"$snug_cwd\" || unseen \"$snug_cwd\"\n";
    strbuf_puts(out, enter);
    if (order->setup) {
        add_line(out, ". ", order->setup, " ||");
        strbuf_puts(out, "    { echo \"snug: --setup ended with status $?\" >&2; ");
        if (!order->after || !order->after->count) /* a follow-up goes on, to report it */
            strbuf_printf(out, "exit %d; ", JOB_EXIT_SETUP);
        strbuf_printf(out, "}\n%s", enter);
    }
    strbuf_puts(out, "exec \"$snug_program\"");
    for (size_t i = 1; i < order->command->count; i++) {
        strbuf_putc(out, ' ');
        text_add_quoted(out, order->command->items[i]);
    }
    strbuf_puts(out, " \"$snug_index\"\n");
}
