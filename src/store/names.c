#include "store/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <wctype.h>
#include <xxhash.h>

#include "base/text.h"
#include "os/safe_path.h"
#include "store/tasks.h"

enum { LONGEST_PLAIN = 1024, LONGEST_ENCODED = 200, SHORTENED = 160 };
enum form { FORM_ENCODED, FORM_HASHED };

static bool is_upper_hex(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'F');
}

static bool is_plain_part(const char *part, size_t length, bool is_first)
{
    if (!length || length > NAME_MAX || (length <= 2 && strspn(part, ".") == length))
        return false;
    for (size_t at = 0, step; at < length; at += step) {
        step = text_utf8_length(part + at, length - at);
        if (!step || (unsigned char)part[at] < 0x20 || part[at] == 0x7f)
            return false;
        /* Encoded names have one part and always hold such an escape, so none is an id's own. */
        if (is_first && part[at] == '%' && is_upper_hex(part[at + 1]) && is_upper_hex(part[at + 2]))
            return false;
    }
    return true;
}

static bool is_plain(const char *id)
{
    for (const char *part = id;; part++) {
        size_t length = strcspn(part, "/");
        if (!is_plain_part(part, length, part == id))
            return false;
        part += length;
        if (!*part)
            return part - id <= LONGEST_PLAIN;
    }
}

static char *encode(const char *id, enum form form)
{
    struct strbuf name = {0};
    for (const char *at = id; *at && name.length <= LONGEST_ENCODED; at++) {
        unsigned char c = (unsigned char)*at;
        if (c < 0x80 && (isalnum(c) || strchr("-_,=+@", c) || (c == '.' && at > id)))
            strbuf_putc(&name, *at);
        else
            strbuf_printf(&name, "%%%02X", c);
    }
    if (!strchr(strbuf_text(&name), '%') && form == FORM_ENCODED)
        strbuf_puts(&name, "%00");
    if (name.length > LONGEST_ENCODED || form == FORM_HASHED) {
        XXH128_hash_t hash = XXH3_128bits(id, strlen(id));
        strbuf_resize(&name, MIN(name.length, (size_t)SHORTENED));
        strbuf_printf(&name, "%%00%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64,
                      (uint64_t)hash.low64);
    }
    return strbuf_take(&name);
}

static bool has_default_name(const struct ledger *ledger, const char *id)
{
    return !ledger_recorded_name(ledger, id);
}

/* The recorded name only picks a form: a journal cannot send an id anywhere else. */
char *names_of(const struct ledger *ledger, const char *id)
{
    const char *recorded = ledger_recorded_name(ledger, id);
    if (!recorded)
        return is_plain(id) ? str_dup(id) : encode(id, FORM_ENCODED);
    AUTO(str_free) char *hashed = encode(id, FORM_HASHED);
    return str_equal(recorded, hashed) ? STEAL(hashed) : encode(id, FORM_ENCODED);
}

bool names_ignore_case(const struct ledger *ledger)
{
    return safe_has(rundir_fd(ledger_rundir(ledger)), "tAsKs");
}

/* The names in use, as a disk that ignores case sees them. */
struct folded_names {
    const struct ledger *ledger;
    locale_t unicode; /* or 0, where only ASCII can be folded */
    struct map kinds; /* to NAME_OF_TASK or NAME_OF_FOLDER */
    struct arena arena;
};

enum { NAME_OF_TASK, NAME_OF_FOLDER };

/* A key that is equal for names which differ only in case, with the slashes kept. */
static char *fold_case(struct folded_names *names, const char *name)
{
    AUTO(strbuf_free) struct strbuf key = {0};
    for (size_t left = strlen(name), step; left; name += step, left -= step) {
        step = MAX(text_utf8_length(name, left), 1);
        wint_t letter = (unsigned char)*name & (step == 1 ? 0xff : 0xff >> (step + 1));
        for (size_t i = 1; i < step; i++)
            letter = letter << 6 | (name[i] & 0x3f);
        letter = names->unicode ? towupper_l(letter, names->unicode) : towupper(letter);
        strbuf_printf(&key, letter < 0x80 ? "%c" : "\n%x\n", (unsigned)letter);
    }
    return arena_dup(&names->arena, strbuf_text(&key));
}

/* Takes the name for a task, unless it is the same as, or nests with, one that is taken. */
static bool take_folded(struct folded_names *names, const char *name)
{
    const char *key = fold_case(names, name);
    for (const char *slash = key; (slash = strchr(slash + 1, '/'));) {
        char *folder = arena_ndup(&names->arena, key, (size_t)(slash - key));
        if (map_add(&names->kinds, folder, NAME_OF_FOLDER) == NAME_OF_TASK)
            return false;
    }
    bool is_free = map_get(&names->kinds, key) == MAP_MISSING;
    map_add(&names->kinds, key, NAME_OF_TASK);
    return is_free;
}

static void take_old_folded(void *context, const char *id)
{
    struct folded_names *names = context;
    AUTO(str_free) char *name = names_of(names->ledger, id);
    take_folded(names, name);
}

enum { IS_OLD = 1, IS_ABOVE_OLD = 2 };

struct search {
    const struct ledger *ledger;
    const struct tasklist *tasks;
    uint8_t *flags;     /* of each task */
    struct map folders; /* what lies above our ids, to a position in `taken` */
    bool *taken;        /* an older task has that directory */
    size_t folder_count;
    struct arena arena;
    struct strbuf prefix;
};

/* Steps `*end` to the id's next slash, and gives what precedes it; NULL after the last. */
static const char *next_prefix(struct search *search, const char *id, const char **end)
{
    *end = strchr(*end ? *end + 1 : id, '/');
    if (!*end)
        return NULL;
    search->prefix.length = 0;
    strbuf_add(&search->prefix, id, (size_t)(*end - id));
    return search->prefix.data;
}

static void gather_folders(struct search *search, const char *id)
{
    for (const char *end = NULL, *prefix; (prefix = next_prefix(search, id, &end));) {
        if (map_get(&search->folders, prefix) != MAP_MISSING)
            continue;
        map_add(&search->folders, arena_dup(&search->arena, prefix),
                (uint32_t)search->folder_count);
        *ARRAY_PUSH(search->taken, search->folder_count) = false;
    }
}

static void flag_task(struct search *search, const char *id, uint8_t flag)
{
    const struct task *task = tasklist_find(search->tasks, id);
    if (task)
        search->flags[task - search->tasks->items] |= flag;
}

static void note_old_id(void *context, const char *id)
{
    struct search *search = context;
    flag_task(search, id, IS_OLD);
    if (!is_plain(id) || !has_default_name(search->ledger, id))
        return;
    uint32_t folder = map_get(&search->folders, id);
    if (folder != MAP_MISSING)
        search->taken[folder] = true;
    for (const char *end = NULL, *prefix; (prefix = next_prefix(search, id, &end));)
        flag_task(search, prefix, IS_ABOVE_OLD);
}

/* Going down from the top, the first id that is free to keep its name does. */
static bool would_nest(struct search *search, size_t position)
{
    const char *id = search->tasks->items[position].id;
    if (search->flags[position] & IS_OLD || !is_plain(id))
        return false;
    if (search->flags[position] & IS_ABOVE_OLD)
        return true;
    for (const char *end = NULL, *prefix; (prefix = next_prefix(search, id, &end));) {
        const struct task *above = tasklist_find(search->tasks, prefix);
        if (search->taken[map_get(&search->folders, prefix)] ||
            (above && !search->flags[above - search->tasks->items]))
            return true;
    }
    return false;
}

static void search_old_lists(struct search *search, struct ledger *ledger)
{
    search->flags = xcalloc(search->tasks->count + 1, sizeof *search->flags);
    for (size_t i = 0; i < search->tasks->count; i++)
        gather_folders(search, search->tasks->items[i].id);
    tasks_visit_ids(ledger, note_old_id, search);
}

void names_assign(struct ledger *ledger, const struct tasklist *tasks, const char *digest,
                  struct pairs *names)
{
    AUTO(strvec_free) struct strvec digests = {0};
    struct search search = {.ledger = ledger, .tasks = tasks};
    tasks_digests(ledger, &digests);
    bool is_new = !digest || !strvec_has(&digests, digest);
    if (is_new)
        search_old_lists(&search, ledger);
    struct folded_names folded = {.ledger = ledger};
    bool folds = is_new && names_ignore_case(ledger);
    if (folds)
        folded.unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    if (folds)
        tasks_visit_ids(ledger, take_old_folded, &folded);
    for (size_t i = 0; i < tasks->count; i++) {
        const char *id = tasks->items[i].id;
        char *name = !has_default_name(ledger, id)      ? names_of(ledger, id)
                     : is_new && would_nest(&search, i) ? encode(id, FORM_ENCODED)
                                                        : NULL;
        AUTO(str_free) char *usual = folds ? names_of(ledger, id) : NULL;
        if (folds && !(search.flags[i] & IS_OLD) && !take_folded(&folded, name ? name : usual))
            str_set(&name, encode(id, FORM_HASHED));
        if (name)
            *ARRAY_PUSH(names->items, names->count) = (struct pair){str_dup(id), name};
    }
    if (folded.unicode)
        freelocale(folded.unicode);
    map_free(&folded.kinds);
    arena_free(&folded.arena);
    free(search.flags);
    free(search.taken);
    map_free(&search.folders);
    arena_free(&search.arena);
    strbuf_free(&search.prefix);
}
