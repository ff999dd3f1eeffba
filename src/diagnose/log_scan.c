#include "diagnose/log_scan.h"

#include <math.h>

#include "diagnose/lines.h"

enum {
    SURVIVAL_REACH = 3,   /* "skipping batch" speaks of one of this many lines before it */
    SIZE_REACH = 3,       /* a size this near a message without one belongs to it */
    FRAME_REACH = 4,      /* the innermost frames of a traceback take this many lines */
    HANG_REACH = 3,       /* more plain lines than this after a message are signs of life */
    PROGRESS_LINES = 3,   /* so much work after a message shows that it was not fatal */
    VAGUE_REACH = 50,     /* and so do this many lines of any kind, stack frames aside, */
    CAUSE_REACH = 500,    /* or this many, since allocators dump their state as they die */
    COMPLAINT_REACH = 12, /* an error message this near the end is more use than the last line */
};
static const double ABSURD_BYTES = 1e15;
static const size_t NO_LINE = SIZE_MAX;

struct classified_log {
    struct strvec lines;
    const struct rule **rules; /* of each line */
};

static enum line_role role_at(const struct classified_log *classified, size_t line)
{
    return classified->rules[line]->role;
}

/* Python prints each frame's source under it, further indented. */
static void classify(struct rulebook *book, struct classified_log *classified)
{
    static const struct rule source = {.role = ROLE_NOISE};
    size_t frame_indent = NO_LINE;
    for (size_t i = 0; i < classified->lines.count; i++) {
        const char *line = classified->lines.items[i];
        const char *label_end = line[0] == '[' ? strstr(line, "]:") : NULL; /* "[rank0]:" */
        const char *text = label_end ? label_end + 2 : line;
        size_t indent = strspn(text, " ");
        if (frame_indent != NO_LINE && indent > frame_indent) {
            classified->rules[i] = &source;
            continue;
        }
        frame_indent = str_starts(text + indent, "File \"") ? indent : NO_LINE;
        classified->rules[i] = rulebook_match(book, line);
    }
}

/* R and Java end at the first error that nothing catches. So if one of them goes on from `line` to
 * end at `later` for something that is not there, the error at `line` was caught. */
static bool was_caught(const struct classified_log *classified, size_t line, size_t later)
{
    static const char *const missing[] = {"not found",   "NotFound",      "could not find",
                                          "no package",  "NoSuchFile",    "No such file",
                                          "cannot open", "does not exist"};
    static const char java_end[] = "Exception in thread \"main\"";
    char *const *lines = classified->lines.items;
    bool in_r = str_starts(lines[later], "Error in ") || str_starts(lines[later], "Error: ");
    bool is_missing = false;
    for (size_t i = 0; i < ARRAY_LEN(missing); i++)
        is_missing |= strstr(lines[later], missing[i]) != NULL;
    if (!is_missing || !(in_r || str_starts(lines[later], java_end)))
        return false;
    bool halts = !in_r;
    for (size_t i = later; i < classified->lines.count; i++)
        halts |= str_starts(lines[i], "Execution halted");
    for (size_t i = line; i < later; i++)
        if (str_starts(lines[i], "Execution halted") || str_starts(lines[i], "Exception in thread"))
            return false;
    return halts || str_starts(lines[line], "Error");
}

/* Whether the program went on after the line, to work or to fail for a reason of its own. */
static bool is_outlived(const struct classified_log *classified, size_t line)
{
    /* A full disk leaves short and missing files, which lead to errors of every kind. */
    bool spreads = classified->rules[line]->status == STATUS_OUT_OF_STORAGE;
    size_t progress = 0, others = 0;
    bool chained = false;
    for (size_t i = line + 1; i < classified->lines.count; i++) {
        enum line_role role = role_at(classified, i);
        if (role == ROLE_SURVIVED && others < SURVIVAL_REACH)
            return true;
        if (role == ROLE_PROGRESS && ++progress == PROGRESS_LINES)
            return true;
        if (role == ROLE_FAULT && !chained && (!spreads || progress))
            return true;
        if (role != ROLE_NOISE && !spreads && was_caught(classified, line, i))
            return true;
        if (role == ROLE_CHAINED || role == ROLE_FAULT)
            chained = role == ROLE_CHAINED;
        others += role != ROLE_NOISE;
    }
    return others > (role_at(classified, line) == ROLE_VAGUE ? VAGUE_REACH : CAUSE_REACH);
}

static size_t last_with(const struct classified_log *classified, enum line_role role)
{
    for (size_t i = classified->lines.count; i--;)
        if (role_at(classified, i) == role)
            return i;
    return NO_LINE;
}

static size_t last_fatal(const struct classified_log *classified, enum line_role role)
{
    size_t line = last_with(classified, role);
    return line != NO_LINE && !is_outlived(classified, line) ? line : NO_LINE;
}

/* The line of this role whose status comes earliest in `order`. Ending a job sets off more endings,
 * so the order puts causes first. */
static size_t first_in_order(const struct classified_log *classified, enum line_role role,
                             const enum status *order, size_t count)
{
    for (size_t rank = 0; rank < count; rank++)
        for (size_t i = classified->lines.count; i--;)
            if (role_at(classified, i) == role && classified->rules[i]->status == order[rank])
                return i;
    return NO_LINE;
}

static size_t find_user(const struct classified_log *classified)
{
    return last_with(classified, ROLE_USER);
}

/* The last fatal line that names a cause. A lost node yields to any other cause, since a node that
 * runs out of memory often loses its daemons too. */
static size_t find_cause(const struct classified_log *classified)
{
    size_t line = last_fatal(classified, ROLE_CAUSE);
    if (line != NO_LINE && classified->rules[line]->means == MEANS_LOST_NODE)
        for (size_t i = classified->lines.count; i--;)
            if ((role_at(classified, i) == ROLE_CAUSE || role_at(classified, i) == ROLE_VAGUE) &&
                classified->rules[i]->means != MEANS_LOST_NODE && !is_outlived(classified, i))
                return i;
    return line != NO_LINE ? line : last_fatal(classified, ROLE_VAGUE);
}

/* Whether the line reports a shortage, and the program showed no sign of work after it. */
static bool is_final_shortage(const struct classified_log *classified, size_t line)
{
    enum status status = classified->rules[line]->status;
    size_t others = 0;
    for (size_t i = line + 1; i < classified->lines.count; i++) {
        if (role_at(classified, i) == ROLE_PROGRESS)
            return false;
        others += role_at(classified, i) == ROLE_PLAIN;
    }
    return others <= HANG_REACH &&
           (status == STATUS_OUT_OF_MEMORY || status == STATUS_OUT_OF_VRAM ||
            status == STATUS_OUT_OF_STORAGE);
}

/* Whether the line has a word of failure. A program that handles a shortage may mention it too, but
 * seldom in these words. */
static bool sounds_fatal(const char *line)
{
    static const char *const words[] = {"error",  "exception", "fatal",   "abort",
                                        "panic",  "kill",      "fail",    "cannot",
                                        "unable", "bad_alloc", "no space"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasestr(line, words[i]))
            return true;
    return false;
}

/* The line in which a scheduler or the kernel says why it ended the job. A fatal shortage before it
 * can outrank it: a job that hangs after one is later cancelled, or reaches its time limit. */
static size_t find_authority(const struct classified_log *classified)
{
    static const enum status order[] = {
        STATUS_OUT_OF_MEMORY, STATUS_OUT_OF_STORAGE, STATUS_TIMEOUT,   STATUS_INTERRUPTED,
        STATUS_ERROR,         STATUS_UNKNOWN,        STATUS_CANCELLED,
    };
    size_t line = first_in_order(classified, ROLE_AUTHORITY, order, ARRAY_LEN(order));
    enum status status = line == NO_LINE ? STATUS_OK : classified->rules[line]->status;
    size_t cause =
        status == STATUS_TIMEOUT || status == STATUS_CANCELLED ? find_cause(classified) : NO_LINE;
    if (cause == NO_LINE || !is_final_shortage(classified, cause))
        return line;
    return status == STATUS_CANCELLED || sounds_fatal(classified->lines.items[cause]) ? cause
                                                                                      : line;
}

static bool has_failed_rank(const struct classified_log *classified)
{
    for (size_t i = 0; i < classified->lines.count; i++)
        if (classified->rules[i]->means == MEANS_FAILED_RANK)
            return true;
    return false;
}

static size_t find_signal(const struct classified_log *classified)
{
    static const enum status order[] = {STATUS_CRASHED, STATUS_CANCELLED, STATUS_TIMEOUT,
                                        STATUS_UNKNOWN};
    for (size_t rank = 0; rank < ARRAY_LEN(order); rank++) {
        size_t line = first_in_order(classified, ROLE_SIGNAL, &order[rank], 1);
        /* Once one process has failed by itself, a launcher kills the rest. */
        bool follows_failure = order[rank] == STATUS_UNKNOWN && has_failed_rank(classified);
        if (line != NO_LINE && !is_outlived(classified, line) && !follows_failure)
            return line;
    }
    return NO_LINE;
}

static size_t find_fault(const struct classified_log *classified)
{
    return last_fatal(classified, ROLE_FAULT);
}

static size_t find_complaint(const struct classified_log *classified)
{
    size_t line = last_fatal(classified, ROLE_COMPLAINT), after = 0;
    for (size_t i = line; line != NO_LINE && i < classified->lines.count; i++)
        after += role_at(classified, i) != ROLE_NOISE;
    return after <= COMPLAINT_REACH ? line : NO_LINE;
}

/* The line in which a launcher ends the other processes: an error, else the first, which set off
 * the rest. */
static size_t find_aftermath(const struct classified_log *classified)
{
    size_t line = first_in_order(classified, ROLE_AFTERMATH, &(enum status){STATUS_ERROR}, 1);
    for (size_t i = 0; line == NO_LINE && i < classified->lines.count; i++)
        if (role_at(classified, i) == ROLE_AFTERMATH)
            line = i;
    return line;
}

static size_t find_last_useful(const struct classified_log *classified)
{
    for (size_t i = classified->lines.count; i--;)
        if (role_at(classified, i) != ROLE_NOISE)
            return i;
    return classified->lines.count ? classified->lines.count - 1 : NO_LINE;
}

/* A value in Grid Engine's job report, or 0. */
static double reported(const struct classified_log *classified, const char *key, char *unit)
{
    for (size_t i = 0; i < classified->lines.count; i++) {
        const char *at = strstr(classified->lines.items[i], key);
        if (!at)
            continue;
        char *end;
        double value = strtod(at + strlen(key), &end);
        *unit = *end;
        return value;
    }
    return 0;
}

/* Grid Engine names three limits at once. People give time limits in round minutes, and it
 * enforces them within seconds; any other end of a large job was its memory. */
static enum status grid_engine_limit(const struct classified_log *classified)
{
    char unit = 0;
    double elapsed_s = reported(classified, "ru_wallclock", &unit);
    if (elapsed_s >= 60 && fmod(elapsed_s, elapsed_s < 1800 ? 60 : 300) <= 3)
        return STATUS_TIMEOUT;
    bool large = reported(classified, "maxvmem", &unit) > 0 && (unit == 'G' || unit == 'T');
    return large ? STATUS_OUT_OF_MEMORY : STATUS_UNKNOWN;
}

/* Whether the shortage was one of pinned host memory. A device's runtime reports pinned host memory
 * in the same words as its own. Only the frames just above the message tell them apart. */
static bool arose_in_pinning(const struct classified_log *classified, size_t line)
{
    static const char *const calls[] = {".pin_memory(", "in pin_memory", "pinned_memory",
                                        "hostAlloc"};
    if (strcasestr(classified->lines.items[line], "tried to allocate"))
        return false;
    for (size_t i = line;
         i-- > line - MIN(line, FRAME_REACH) && role_at(classified, i) == ROLE_NOISE;)
        for (size_t call = 0; call < ARRAY_LEN(calls); call++)
            if (strstr(classified->lines.items[i], calls[call]))
                return true;
    return false;
}

/* A bare "out of memory" belongs to the device if the exception that carries it is the device's. */
static bool arose_on_device(const struct classified_log *classified, size_t line)
{
    static const char *const types[] = {"cuda", "hip::", "gpu", "thrust::system", "sycl", "cl::"};
    const char *type = line ? strstr(classified->lines.items[line - 1], "an instance of") : NULL;
    for (size_t i = 0; type && i < ARRAY_LEN(types); i++)
        if (strcasestr(type, types[i]))
            return true;
    return false;
}

/* An allocator may give the size a little before or after the runtime gives up. */
static bool is_absurd_nearby(struct rulebook *book, const struct classified_log *classified,
                             size_t line)
{
    size_t end = MIN(line + SIZE_REACH + 1, classified->lines.count);
    for (size_t i = line - MIN(line, SIZE_REACH); i < end; i++)
        if (role_at(classified, i) != ROLE_WARNING &&
            rulebook_wanted_bytes(book, classified->rules[i], classified->lines.items[i]) >=
                ABSURD_BYTES)
            return true;
    return false;
}

static void take_size(struct rulebook *book, const struct classified_log *classified, size_t line,
                      struct finding *finding)
{
    double bytes =
        rulebook_wanted_bytes(book, classified->rules[line], classified->lines.items[line]);
    if (finding->status == STATUS_OUT_OF_VRAM && bytes > 0)
        bytes += rulebook_held_bytes(book, classified->lines.items[line]);
    bool may_look_around =
        bytes == 0 && finding->role != ROLE_USER && finding->role != ROLE_AUTHORITY;
    if (bytes < ABSURD_BYTES && !(may_look_around && is_absurd_nearby(book, classified, line))) {
        finding->need_bytes = (int64_t)bytes;
        return;
    }
    finding->status = STATUS_ERROR;
    finding->means = "it asked for more memory than any machine has";
}

void log_scan(struct rulebook *book, const char *log, size_t length, size_t max_lines,
              struct finding *finding)
{
    static size_t (*const by_rank[])(const struct classified_log *) = {
        find_user,  find_authority, find_cause,     find_signal,
        find_fault, find_complaint, find_aftermath,
    };
    struct classified_log classified = {0};
    lines_split(&classified.lines, log, length, max_lines);
    classified.rules = xcalloc(classified.lines.count + 1, sizeof(const struct rule *));
    classify(book, &classified);

    *finding = (struct finding){.role = ROLE_PLAIN};
    size_t line = NO_LINE;
    for (size_t i = 0; i < ARRAY_LEN(by_rank) && line == NO_LINE; i++)
        line = by_rank[i](&classified);
    if (line != NO_LINE) {
        const struct rule *rule = classified.rules[line];
        *finding =
            (struct finding){.role = rule->role, .status = rule->status, .means = rule->means};
        if (rule->means == MEANS_GRID_ENGINE_LIMIT)
            finding->status = grid_engine_limit(&classified);
        if (rule->role == ROLE_CAUSE && rule->status == STATUS_OUT_OF_VRAM &&
            arose_in_pinning(&classified, line))
            finding->status = STATUS_OUT_OF_MEMORY;
        if (rule->role == ROLE_VAGUE && arose_on_device(&classified, line))
            finding->status = STATUS_OUT_OF_VRAM;
        if (rule->status == STATUS_OUT_OF_MEMORY || rule->status == STATUS_OUT_OF_VRAM)
            take_size(book, &classified, line, finding);
        if (rule->role != ROLE_USER && line == find_authority(&classified))
            finding->role = ROLE_AUTHORITY; /* a shortage that stands in for the scheduler's line */
    } else {
        line = find_last_useful(&classified);
    }
    if (line != NO_LINE)
        finding->line = lines_excerpt(classified.lines.items[line]);
    free(classified.rules);
    strvec_free(&classified.lines);
}
