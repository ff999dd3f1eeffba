#include "report/reproduce.h"

#include <inttypes.h>

#include "os/file.h"
#include "plan/recorded.h"
#include "report/suggest.h"
#include "report/terminal.h"
#include "store/outputs.h"
#include "store/private_files.h"

static const char scratch[] = "snug-by-hand";

static char *replace_all(const char *word, const char *old, const char *new)
{
    struct strbuf out = {0};
    for (const char *at; (at = strstr(word, old)); word = at + strlen(old))
        strbuf_printf(&out, "%.*s%s", (int)(at - word), word, new);
    strbuf_puts(&out, word);
    return strbuf_take(&out);
}

/* Where a word has the path of the directory that held a piece, as host/scratch.h names it. */
static const char *find_piece_dir(const char *word, size_t *length)
{
    for (const char *at = word; (at = strstr(at, "/snug-")); at++) {
        int end = 0;
        if (sscanf(at, "/snug-%*8[0-9a-f]%*6[0-9A-Za-z]/1%n", &end) < 0 || !end)
            continue;
        const char *start = at;
        while (start > word && !strchr("='\" ", start[-1]))
            start--;
        start = strchr(start, '/');
        *length = (size_t)(at + end - start);
        return start;
    }
    return NULL;
}

/* The attempt saw its {out} under the run directory as it was named then: absolute, or as given. */
static void add_command(struct strbuf *out, const struct strvec *command, const char *const *dirs,
                        const char *within, const char *instead, bool has_piece)
{
    size_t length = 0;
    for (size_t i = 0; i < command->count; i++) {
        AUTO(str_free) char *word = str_dup(command->items[i]);
        for (const char *const *dir = dirs; *dir; dir++) {
            AUTO(str_free) char *path = path_join(*dir, within);
            AUTO(str_free) char *in_quotes = replace_all(path, "'", "'\\''");
            str_set(&word, replace_all(word, path, instead));
            str_set(&word, replace_all(word, in_quotes, instead));
        }
        for (const char *at; has_piece && (at = find_piece_dir(word, &length));)
            str_set(&word, str_printf("%.*s%s%s", (int)(at - word), word, instead, at + length));
        suggest_add_words(out, &word, 1);
    }
}

static void add_variable(struct strbuf *out, const char *name, const char *value)
{
    strbuf_printf(out, "%s%s=", out->length ? " " : "", name);
    terminal_add_word(out, value);
}

static void add_amount(struct strbuf *out, const char *name, int64_t value)
{
    AUTO(str_free) char *text = str_printf("%" PRId64, value);
    if (value)
        add_variable(out, name, text);
}

static void add_environment(struct strbuf *out, const char *id, const struct attempt *attempt)
{
    if (!attempt_batch(attempt).count)
        add_variable(out, "SNUG_ID", id);
    add_amount(out, "SNUG_ATTEMPT", attempt->n);
    add_amount(out, "SNUG_MEM", attempt->request->mem_bytes);
    add_amount(out, "SNUG_TIME", attempt->request->time_s);
    add_amount(out, "SNUG_CPUS", attempt->request->cpus);
    add_amount(out, "OMP_NUM_THREADS", attempt->request->cpus);
}

static const char *kept_value(const struct strvec *kept, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < kept->count; i++)
        if (str_starts(kept->items[i], name) && kept->items[i][length] == '=')
            return kept->items[i] + length + 1;
    return NULL;
}

/* The journal has only their names, since the values may be secrets. */
static void add_own_variables(struct strbuf *out, const struct strvec *kept, const struct json *env,
                              struct strvec *lacking)
{
    for (size_t i = 0; i < json_count(env); i++) {
        const char *name = json_string(json_get(json_at(env, i), "name"));
        const char *value = name ? kept_value(kept, name) : NULL;
        if (value && !strchr(value, '{'))
            add_variable(out, name, value);
        else if (name)
            strvec_push(lacking, name);
    }
}

static void add_step(struct strbuf *out, const char *program, const char *path, const char *to)
{
    strbuf_printf(out, "%s%s ", out->length ? " " : "", program);
    terminal_add_word(out, path);
    strbuf_printf(out, "%s%s &&", to ? " " : "", to ? to : "");
}

/* A path that still holds after the command has changed to the run's working directory. */
static char *path_from_there(const struct ledger *ledger, const char *path)
{
    return ledger_started_here(ledger) ? str_dup(path) : path_absolute(path);
}

static void add_checkpoints(struct strbuf *out, const struct ledger *ledger, const char *id,
                            const struct attempt *attempt)
{
    if (!attempt->notes || !attempt->notes->resumed_from)
        return;
    for (const struct attempt *before = attempt->previous; before; before = before->previous) {
        AUTO(place_free) struct place place = outputs_place(ledger, id, before->n);
        AUTO(str_free) char *left = outputs_partial_path(&place);
        if (!left)
            continue;
        AUTO(str_free) char *files = path_join(left, ".");
        AUTO(str_free) char *path = path_from_there(ledger, files);
        add_step(out, "cp -pR", path, scratch);
        return;
    }
}

static const char *program_that_reads(const struct task *task)
{
    const char *suffix = strrchr(task->input, '.') ?: "";
    return !task->piece->is_packed     ? "cat"
           : strcasestr(suffix, "bz2") ? "bzip2 -dc"
           : strcasestr(suffix, "xz")  ? "xz -dc"
           : strcasestr(suffix, "zst") ? "zstd -dc"
                                       : "gzip -dc";
}

/* Cuts the piece out again, since the attempt's copy is gone. */
static void add_piece(struct strbuf *out, const struct task *task)
{
    const struct piece *piece = task->piece;
    AUTO(strbuf_free) struct strbuf reader = {0};
    strbuf_printf(&reader, "%s < ", program_that_reads(task));
    terminal_add_word(&reader, task->input);
    strbuf_puts(out, " {");
    if (piece->header_bytes)
        strbuf_printf(out, " %s | head -c %" PRId64 ";", reader.data, piece->header_bytes);
    strbuf_printf(out, " %s | tail -c +%" PRId64 " | head -c %" PRId64 "; }", reader.data,
                  piece->offset + 1, piece->length);
    AUTO(str_free) char *name = piece_file_name(task->input, piece);
    AUTO(str_free) char *path = path_join(scratch, name);
    add_step(out, ">", path, NULL);
}

/* True if the line now sources the attempt's --setup. */
static bool add_setup(struct strbuf *out, const struct ledger *ledger, const struct header *header,
                      struct strvec *lacking)
{
    AUTO(str_free) char *name = str_printf("%u.setup.sh", header->run_number);
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (!private_file_read(ledger_rundir(ledger), name, &text, &ignored)) {
        strvec_push(lacking, "--setup");
        return false;
    }
    AUTO(str_free) char *kept = private_file_path(ledger_rundir(ledger), name);
    AUTO(str_free) char *path = path_from_there(ledger, kept);
    add_step(out, ".", path, NULL);
    return true;
}

char *reproduce_command(struct ledger *ledger, const struct task *task,
                        const struct attempt *attempt, struct strvec *lacking)
{
    const char *id = task->id;
    const struct header *header = ledger_header(ledger, attempt->origin->run_number);
    AUTO(json_free) struct json *settings = view_settings_of(header);
    if (!header || !header->cwd || json_get(settings, "worker") || json_get(settings, "python"))
        return NULL;
    AUTO(place_free) struct place place = outputs_place(ledger, id, attempt->n);
    AUTO(str_free) char *path = outputs_out_path(&place);
    AUTO(str_free)
    char *within = str_printf("%s%s", ledger_name(ledger), path + strlen(place.root));
    AUTO(str_free) char *given = json_dup_bytes(json_get(settings, "dir"));
    const char *dirs[] = {header->run_dir, given ? given : "snug-run", NULL};
    const struct event *record = ledger_start_record(ledger, attempt);
    if (!record || !record->start.command.count)
        return NULL;

    bool cd_out = json_is_true(json_get(settings, "cd_out")),
         elsewhere = !ledger_started_here(ledger);
    AUTO(strbuf_free) struct strbuf out = {0};
    AUTO(strvec_free) struct strvec kept = {0};
    private_file_read_words(ledger_rundir(ledger), header->run_number, "env", &kept);
    AUTO(str_free) char *work_dir = recorded_work_dir_absolute(ledger);
    if (elsewhere)
        add_step(&out, "cd", work_dir, NULL);
    bool sources = json_get(settings, "setup") && add_setup(&out, ledger, header, lacking);
    if (attempt->has_out || task->piece)
        add_step(&out, "mkdir -p", scratch, NULL);
    if (task->piece)
        add_piece(&out, task);
    add_checkpoints(&out, ledger, id, attempt);
    if (cd_out)
        add_step(&out, "cd", scratch, NULL);
    add_environment(&out, id, attempt);
    add_own_variables(&out, &kept, json_get(settings, "env"), lacking);
    add_command(&out, &record->start.command, dirs, within, cd_out ? "." : scratch, task->piece);
    return cd_out || sources ? str_printf("(%s)", out.data) : strbuf_take(&out);
}
