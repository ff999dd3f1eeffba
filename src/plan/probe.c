#include "plan/probe.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/show.h"
#include "base/text.h"
#include "command/piece_files.h"
#include "command/program.h"
#include "command/template.h"
#include "host/machine.h"
#include "host/pool.h"
#include "input/stamp.h"
#include "os/atomic_file.h"
#include "os/file.h"
#include "settings/setup_script.h"

enum { ANSWER_MAX_BYTES = 4096, KEY_LENGTH = 16 };

struct probe_answer {
    const char *key;  /* a hash of the probe and of the input */
    const char *text; /* what it printed, or why it failed; NULL while it runs */
    bool failed;
    const struct template *template; /* while it runs */
    struct piece_files *files;       /* likewise, for a piece */
};

struct probe {
    struct template *template;
    uint64_t hash;
};

struct prober {
    const struct spec *spec;
    const struct tasklist *tasks;
    const struct container *container; /* or NULL */
    struct probe *probes;              /* as in the spec */
    struct strvec env; /* each --env that is the same for all tasks, as NAME=VALUE */
    struct probe_answer **answers;
    size_t count;
    struct map index;
    uint64_t *versions; /* for each task: see note_named_files */
    struct piece_reader *reader;
    struct arena arena;
    bool has_news, is_set_up;
};

static bool is_later_name(const struct spec *spec, const char *name)
{
    AUTO(str_free)
    char *stage = str_ends(name, ".out") ? str_ndup(name, strlen(name) - strlen(".out")) : NULL;
    return settings_find(&spec->lets, name) || settings_find(&spec->probes, name) ||
           (stage && strvec_has(&spec->after, stage));
}

static bool refuse_placeholder(const char *name, struct error *err)
{
    error_where(err, "in --probe");
    error_hint(
        err,
        "a probe can name its input and columns, and find an earlier result as DIR/NAME/out/{id}");
    return error_set(err, "{%s} has no value, because probes run before tasks are sized", name);
}

static bool check_placeholders(const struct spec *spec, const struct template *template,
                               struct error *err)
{
    static const char *const of_attempts[] = {"attempt", "out",    "checkpoint", "mem",
                                              "mem_mb",  "mem_gb", "time"};
    for (size_t i = 0; i < ARRAY_LEN(of_attempts); i++) {
        if (!template_uses(template, of_attempts[i]))
            continue;
        refuse_placeholder(of_attempts[i], err);
        error_note(err, "{{%s}} is the text itself", of_attempts[i]);
        return false;
    }
    const struct strvec *strays = template_strays(template);
    for (size_t i = 0; i < strays->count; i++)
        if (is_later_name(spec, strays->items[i]))
            return refuse_placeholder(strays->items[i], err);
    return template_check_braces(template, err);
}

/* Returns a hash of them, in which their order does not matter. */
static uint64_t gather_env(struct prober *prober, const struct pairs *identity)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < prober->spec->env.count; i++) {
        const struct setting *variable = &prober->spec->env.items[i];
        if (strchr(variable->text, '{'))
            continue;
        AUTO(str_free) char *name = str_printf("--env %s", variable->name);
        const char *digest = pairs_get(identity, name);
        hash += XXH64(digest, strlen(digest), XXH64(name, strlen(name), 0));
        strvec_take(&prober->env, str_printf("%s=%s", variable->name, variable->text));
    }
    return hash;
}

static uint64_t hash_setup(const struct spec *spec)
{
    AUTO(strbuf_free) struct strbuf script = {0};
    AUTO(error_clear) struct error reported_later = {0};
    if (!spec->setup || !spec->probes.count)
        return 0;
    setup_script_read(spec->setup, &script, &reported_later);
    return XXH64(strbuf_text(&script), script.length, 0);
}

/* Puts the variables of --setup before those of --env. A local run has them already. */
static bool add_setup(struct prober *prober, struct error *err)
{
    AUTO(strvec_free) struct strvec env = {0};
    if (!prober->spec->setup || prober->spec->on == ON_LOCAL || prober->is_set_up)
        return true;
    if (!setup_script_run(prober->spec->setup, &env, err))
        return false;
    strvec_extend(&env, &prober->env);
    strvec_free(&prober->env);
    strvec_extend(&prober->env, &env);
    prober->is_set_up = true;
    return true;
}

struct prober *prober_open(const struct spec *spec, const struct pairs *identity,
                           const struct tasklist *tasks, const struct container *container,
                           const char *spool_dir, struct error *err)
{
    struct prober *prober = xmalloc(sizeof *prober);
    *prober = (struct prober){.spec = spec,
                              .tasks = tasks,
                              .container = container,
                              .probes = xcalloc(spec->probes.count, sizeof(struct probe))};
    prober->reader = piece_reader_new(spool_dir);
    uint64_t env_hash = gather_env(prober, identity) + hash_setup(spec) +
                        (container ? container_hash(container) : 0);
    for (size_t i = 0; i < spec->probes.count; i++) {
        char *text = spec->probes.items[i].text;
        struct spec alone = {.command = {(char *[]){text, NULL}, 1}};
        struct template_options options = {.columns = &tasks->columns,
                                           .where = "--probe",
                                           .shell = spec->shell,
                                           .in_image = container != NULL,
                                           .image_bash =
                                               container ? container_bash(container) : NULL,
                                           .append_input = tasks->count > 0,
                                           .no_input = tasks->count && !tasks->items[0].input};
        prober->probes[i] =
            (struct probe){template_compile(&alone.command, &options, err),
                           XXH64(text, strlen(text), program_hash(&alone) + env_hash)};
        if (!prober->probes[i].template ||
            !check_placeholders(spec, prober->probes[i].template, err)) {
            prober_close(prober);
            return NULL;
        }
    }
    return prober;
}

void prober_close(struct prober *prober)
{
    if (!prober)
        return;
    for (size_t i = 0; i < prober->spec->probes.count; i++)
        template_free(&prober->probes[i].template);
    free(prober->probes);
    strvec_free(&prober->env);
    for (size_t i = 0; i < prober->count; i++)
        piece_files_free(prober->answers[i]->files);
    piece_reader_free(&prober->reader);
    free(prober->answers);
    free(prober->versions);
    map_free(&prober->index);
    arena_free(&prober->arena);
    free(prober);
}

static uint64_t add_version(uint64_t hash, const char *path)
{
    struct stat st;
    if (!path || stat(path, &st) != 0 || !S_ISREG(st.st_mode))
        return hash;
    int64_t version[] = {st.st_size, task_mtime_ns(&st)};
    return XXH64(version, sizeof version, hash);
}

/* Notes the versions of the files that the task names. A word or a cell is often the path of the
 * file that the probe reads. Each is looked at once, so that an answer is still found after the
 * task has written to such a file. */
static void note_named_files(struct prober *prober, uint32_t position)
{
    const struct task *task = &prober->tasks->items[position];
    if (!prober->versions)
        prober->versions = xcalloc(prober->tasks->count, sizeof *prober->versions);
    if (prober->versions[position] || task->kind == TASK_FILE || task->piece)
        return;
    uint64_t hash = add_version(0, task->input);
    for (size_t i = 0; task->cells && i < prober->tasks->columns.count; i++)
        hash = add_version(hash, task->cells[i]);
    if (task->kind == TASK_DIR)
        hash = (uint64_t)stamp_times(prober->tasks, task).mtime_ns;
    prober->versions[position] = hash << 1 | 1;
}

static struct shown make_key(const struct prober *prober, size_t probe, const struct task *task)
{
    const struct task *listed = tasklist_find(prober->tasks, task->id);
    uint64_t input[] = {
        (uint64_t)task->size_bytes, (uint64_t)task->mtime_ns,
        listed && prober->versions ? prober->versions[listed - prober->tasks->items] : 0,
        task->kind == TASK_ROW || task->piece ? stamp_take(prober->tasks, task).hash : 0,
        XXH64(task->id, strlen(task->id), 0)};
    struct shown key;
    snprintf(key.text, sizeof key.text, "%0*" PRIx64, KEY_LENGTH,
             (uint64_t)XXH64(input, sizeof input, prober->probes[probe].hash));
    return key;
}

static struct probe_answer *find_answer(const struct prober *prober, const char *key)
{
    uint32_t at = map_get(&prober->index, key);
    return at == MAP_MISSING ? NULL : prober->answers[at];
}

static struct probe_answer *add_answer(struct prober *prober, const char *key)
{
    struct probe_answer *answer = arena_alloc(&prober->arena, sizeof *answer);
    answer->key = arena_dup(&prober->arena, key);
    map_add(&prober->index, answer->key, (uint32_t)prober->count);
    return *ARRAY_PUSH(prober->answers, prober->count) = answer;
}

/* A line is the key, a space and the answer, made printable. */
void prober_load(struct prober *prober, const char *path)
{
    AUTO(stream_close) FILE *file = prober->spec->probes.count ? file_open_own(path) : NULL;
    AUTO(strbuf_free) struct strbuf text = {0};
    char line[KEY_LENGTH + 4 * ANSWER_MAX_BYTES + 3];
    while (file && fgets(line, sizeof line, file)) {
        size_t length = strlen(line);
        if (length <= KEY_LENGTH + 1 || line[KEY_LENGTH] != ' ' || line[length - 1] != '\n')
            continue;
        line[KEY_LENGTH] = '\0';
        strbuf_resize(&text, 0);
        text_add_unescaped(&text, line + KEY_LENGTH + 1, length - KEY_LENGTH - 2);
        if (!find_answer(prober, line))
            add_answer(prober, line)->text = arena_dup(&prober->arena, strbuf_text(&text));
    }
}

bool prober_save(struct prober *prober, const char *path, struct error *err)
{
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!prober->has_news)
        return true;
    prober_load(prober, path); /* another shard may have saved meanwhile */
    if (!atomic_file_open(&output, path, err))
        return false;
    for (size_t i = 0; i < prober->count; i++) {
        const struct probe_answer *answer = prober->answers[i];
        AUTO(str_free)
        char *text = answer->text && !answer->failed ? text_printable(answer->text) : NULL;
        if (text)
            fprintf(output.stream, "%s %s\n", answer->key, text);
    }
    return atomic_file_commit(&output, err);
}

static char *describe_failure(const struct pool_event *ended, const struct strbuf *said)
{
    const struct evidence *seen = &ended->evidence;
    if (seen->start_errno)
        return str_printf("could not start: %s", strerror(seen->start_errno));
    if (seen->stop == STOP_TIME)
        return str_printf("took more than %s (--probe-time)",
                          show_seconds((double)seen->limits.time_s).text);
    if (seen->signal)
        return str_printf("was ended by signal %d (%s)", seen->signal, strsignal(seen->signal));
    if (seen->exit_code == 0 && !seen->stop)
        return ended->out.total_bytes > ANSWER_MAX_BYTES
                   ? str_printf("printed more than %d bytes", ANSWER_MAX_BYTES)
                   : NULL;
    AUTO(str_free)
    char *log = str_dup(strbuf_text(said));
    const char *trimmed = str_trim(log), *last = strrchr(trimmed, '\n');
    return str_printf("exited %d%s%.200s", seen->exit_code, *trimmed ? ": " : "",
                      last ? last + 1 : trimmed);
}

static void take_answer(struct prober *prober, const struct pool_event *ended)
{
    struct probe_answer *answer = ended->owner;
    piece_files_free(STEAL(answer->files));
    AUTO(strbuf_free) struct strbuf log = {0};
    if (ended->err.length)
        strbuf_add(&log, ended->err.bytes, ended->err.length);
    AUTO(str_free) char *part = template_take_failure(answer->template, &log);
    AUTO(str_free) char *text = describe_failure(ended, &log);
    if (text && part)
        str_set(&text, str_printf("%s; %s", text, part));
    answer->failed = text != NULL;
    if (!text)
        text = str_ndup(ended->out.length ? ended->out.bytes : "", ended->out.length);
    answer->text = arena_dup(&prober->arena, str_trim(text));
    prober->has_news = true;
}

static const struct task *see_piece(struct prober *prober, struct probe_answer *answer,
                                    const struct task *task, struct error *err)
{
    answer->files = piece_files_new();
    const struct task *seen = piece_files_add(answer->files, prober->reader, task, err);
    if (!seen)
        error_where(err, "in --probe, for '%s'", task->id);
    return seen;
}

static bool start_probe(struct prober *prober, struct pool *pool, size_t probe,
                        const struct task *task, const char *key, struct error *err)
{
    AUTO(strvec_free) struct strvec argv = {0};
    struct template_values values = {.task = task, .attempt = 1, .request = {.cpus = 1}};
    const struct template *template = prober->probes[probe].template;
    struct probe_answer *answer = add_answer(prober, key);
    if (task->piece && !(values.task = see_piece(prober, answer, task, err)))
        return false;
    AUTO(strvec_free) struct strvec env = {0};
    strvec_extend(&env, &prober->env);
    strvec_take(&env, str_printf("SNUG_ID=%s", task->id));
    struct container_task inside = {&values, &template, 1, prober->tasks->columns.count, NULL};
    if (prober->container)
        container_wrap(prober->container, &inside, &argv, &env);
    if (!template_expand(template, &values, &argv, err) ||
        !template_expand_reporting(template, &values, &argv, err))
        return false;
    answer->template = template;
    struct launch launch = {.argv = argv.items,
                            .env = env.items,
                            .stdout_path = "/dev/null",
                            .stderr_path = "/dev/null",
                            .limits = {.time_s = prober->spec->probe_time_s, .cpus = 1},
                            .owner = answer};
    return pool_start(pool, &launch, err) != NULL;
}

/* Waits until at most `most` are live. */
static bool wait_for_probes(struct prober *prober, struct pool *pool, int64_t *live, int64_t most,
                            int *signal)
{
    while (*live > most) {
        struct pool_event event;
        pool_wait(pool, 1000, &event);
        if (event.kind == POOL_SIGNAL) {
            *signal = event.signal;
            return false;
        }
        if (event.kind == POOL_ENDED) {
            take_answer(prober, &event);
            --*live;
        }
    }
    return true;
}

static void close_pool(struct pool **pool)
{
    pool_close(*pool);
}

bool prober_run(struct prober *prober, const uint32_t *positions, size_t count, int *signal,
                struct error *err)
{
    AUTO(close_pool) struct pool *pool = NULL;
    size_t probe_count = prober->spec->probes.count;
    struct machine machine = {.cpus = 1};
    int64_t live = 0;
    if (probe_count)
        machine_read(&machine);
    int64_t width = prober->spec->jobs > 0 ? MIN(prober->spec->jobs, machine.cpus) : machine.cpus;
    /* One probe after another, so that each reads the pieces of a packed file in order. */
    for (size_t i = 0; i < count * probe_count; i++) {
        const struct task *task = &prober->tasks->items[positions[i % count]];
        note_named_files(prober, positions[i % count]);
        struct shown key = make_key(prober, i / count, task);
        if (find_answer(prober, key.text))
            continue;
        if (!pool && !(add_setup(prober, err) && (pool = pool_open(err))))
            return false;
        width = MIN(width, pool_headroom(pool).slots);
        if (!wait_for_probes(prober, pool, &live, width - 1, signal) ||
            !start_probe(prober, pool, i / count, task, key.text, err))
            return false;
        live++;
    }
    return wait_for_probes(prober, pool, &live, 0, signal);
}

bool prober_get(const struct prober *prober, const struct task *task, const char *name,
                const char **text, struct error *err)
{
    const struct setting *setting = settings_find(&prober->spec->probes, name);
    const struct probe_answer *answer = NULL;
    if (setting)
        answer = find_answer(
            prober, make_key(prober, (size_t)(setting - prober->spec->probes.items), task).text);
    if (!answer || !answer->text)
        return error_set(err, "the probe '%s' was not run", name);
    if (answer->failed)
        return error_set(err, "the probe '%s' %s", name, answer->text);
    *text = answer->text;
    return true;
}
