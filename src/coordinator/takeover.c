#include "coordinator/takeover.h"

#include "base/json.h"

/* A setting as JSON text, or NULL. For a formula, that leaves out the place where it was
 * written. */
static const char *value_of(const struct json *settings, const char *key)
{
    const struct json *value = json_get(settings, key);
    return value ? json_source(json_get(value, "text") ?: value) : NULL;
}

static bool sizes_alike(const struct header *a, const struct header *b)
{
    static const char *const keys[] = {"pack", "allocation", "let", "partition"};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(json_free) struct json *of_a = NULL, *of_b = NULL;
    if (a->caps.mem_bytes != b->caps.mem_bytes || a->caps.time_s != b->caps.time_s ||
        a->caps.vram_bytes != b->caps.vram_bytes || a->caps.jobs != b->caps.jobs)
        return false;
    if (!a->settings || !json_parse(a->settings, strlen(a->settings), &of_a, &ignored) ||
        !json_parse(b->settings, strlen(b->settings), &of_b, &ignored))
        return true;
    for (size_t i = 0; i < RESOURCE_COUNT + ARRAY_LEN(keys); i++) {
        const char *key = i < RESOURCE_COUNT ? resource_name(i) : keys[i - RESOURCE_COUNT];
        if (!str_equal(value_of(of_a, key), value_of(of_b, key)))
            return false;
    }
    return true;
}

enum takeover takeover_of(const struct ledger *ledger, uint32_t earlier_run, uint32_t our_run)
{
    const struct header *earlier = ledger_header(ledger, earlier_run);
    const struct header *ours = ledger_header(ledger, our_run);
    if (!earlier || !ours)
        return TAKEOVER_KEEP;
    if (!sizes_alike(earlier, ours))
        return TAKEOVER_REPLACE;
    bool is_same = earlier->command_hash == ours->command_hash &&
                   earlier->program_hash == ours->program_hash &&
                   str_equal(earlier->version, ours->version) &&
                   str_equal(earlier->tasks, ours->tasks) && str_equal(earlier->cwd, ours->cwd) &&
                   str_equal(earlier->settings, ours->settings);
    return is_same ? TAKEOVER_FEED : TAKEOVER_KEEP;
}
