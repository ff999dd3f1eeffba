#include "learn/relation.h"

#include <math.h>

#include "base/compare.h"
#include "base/show.h"
#include "learn/backtest.h"

#define MARGIN 1.1 /* on the formula, for tasks that it has not seen */

/* The logarithm, with a count of 0 taken as 0.5. */
static double log_of(double x)
{
    return log(x > 0 ? x : 0.5);
}

double relation_strength(const double *x, const double *y, size_t count, double *exponent)
{
    double mean_u = 0, mean_v = 0, uu = 0, uv = 0, vv = 0;
    size_t numbers = 0;
    *exponent = 0;
    for (size_t i = 0; i < count; i++) {
        if (x[i] < 0)
            return 0;
        numbers += isfinite(x[i]) != 0;
        mean_u += isfinite(x[i]) ? log_of(x[i]) : 0;
        mean_v += log_of(y[i]) / (double)count;
    }
    mean_u /= (double)MAX(numbers, 1);
    for (size_t i = 0; i < count; i++) {
        double du = isfinite(x[i]) ? log_of(x[i]) - mean_u : 0, dv = log_of(y[i]) - mean_v;
        uu += du * du;
        uv += du * dv;
        vv += dv * dv;
    }
    if (uu < 1e-12 || vv < 1e-12)
        return 0;
    *exponent = uv / uu;
    return uv * uv / (uu * vv);
}

/* base + factor * x^power */
struct curve {
    double base, factor, power;
};

static double curve_at(const struct curve *curve, double x)
{
    return curve->base + (curve->factor > 0 ? curve->factor * pow(x, curve->power) : 0);
}

/* Least squares of the relative error, since the small tasks matter as much as the large. */
static struct curve fit(const struct samples *samples, double power)
{
    double w = 0, u = 0, v = 0, uu = 0, uv = 0;
    for (size_t i = 0; i < samples->count; i++) {
        const struct example *e = &samples->examples[i];
        double weight = 1 / (e->need_bytes * e->need_bytes), term = pow(e->x, power);
        w += weight;
        u += weight * term;
        v += weight * e->need_bytes;
        uu += weight * term * term;
        uv += weight * term * e->need_bytes;
    }
    double factor = (w * uv - u * v) / (w * uu - u * u);
    if (power == 0 || !(factor > 0) || !isfinite(factor))
        return (struct curve){.base = v / w};
    if (v < factor * u)
        return (struct curve){0, uv / uu, power};
    return (struct curve){(v - factor * u) / w, factor, power};
}

/* Scales the curve to lie above all but one example in a hundred, and above every one that needed
 * its whole limit. Returns what it reserves. */
static double raise_to_cover(const struct samples *samples, struct curve *curve)
{
    AUTO(ptr_free) double *ratios = xcalloc(samples->count, sizeof *ratios);
    double reserved = 0, least = 0;
    for (size_t i = 0; i < samples->count; i++) {
        const struct example *e = &samples->examples[i];
        ratios[i] = e->need_bytes / fmax(curve_at(curve, e->x), 1);
        if (e->request_bytes > 0 && e->need_bytes >= e->request_bytes)
            least = fmax(least, ratios[i]);
        reserved += curve_at(curve, e->x) * e->seconds;
    }
    qsort(ratios, samples->count, sizeof *ratios, compare_double);
    double scale = MARGIN * fmax(ratios[samples->count - 1 - samples->count / 100], least);
    curve->base *= scale;
    curve->factor *= scale;
    return reserved * scale;
}

/* Rounded up to three digits, in the largest unit that leaves at least 1. */
static void add_size(struct strbuf *out, double bytes)
{
    const char *unit = "BKMGT";
    for (; unit[1] && bytes >= 1024; unit++)
        bytes /= 1024;
    int decimals = MAX(2 - (int)floor(log10(bytes)), 0);
    strbuf_printf(out, "%.*f%c", decimals, ceil(bytes * pow(10, decimals)) / pow(10, decimals),
                  *unit);
}

/* A size is taken in the unit that keeps the factor readable: (size/1M)^2, not (size/1B)^2. */
static void add_term(struct strbuf *out, const struct samples *samples, const struct curve *curve)
{
    AUTO(str_free) char *name = str_dup(samples->feature);
    double factor = curve->factor, largest = 0;
    for (size_t i = 0; i < samples->count; i++)
        largest = MAX(largest, samples->examples[i].x);
    for (const char *unit = "KMG"; *unit && str_ends(samples->feature, "/1B") && largest >= 4096;
         unit++) {
        name[strlen(name) - 1] = *unit;
        largest /= 1024;
        factor *= pow(1024, curve->power);
    }
    add_size(out, factor);
    strbuf_printf(out, strchr(name, '/') ? " * (%s)" : " * %s", name);
    if (curve->power != 1)
        strbuf_printf(out, "^%g", curve->power);
}

static void add_whole_mib(struct strbuf *out, double bytes)
{
    strbuf_puts(out, show_size_flag((int64_t)fmax(ceil(bytes / MIB), 1) * MIB).text);
}

static struct curve best_curve(const struct samples *samples)
{
    /* Simplest first: a later one must reserve clearly less. */
    static const double powers[] = {0, 1, 2, 0.5, 1.5, 3, -1, -2, -3};
    struct curve best = {0};
    double least = INFINITY;
    for (size_t i = 0; i < (samples->feature ? ARRAY_LEN(powers) : 1); i++) {
        struct curve curve = fit(samples, powers[i]);
        double reserved = raise_to_cover(samples, &curve);
        if (reserved < 0.95 * least) {
            best = curve;
            least = reserved;
        }
    }
    return best;
}

char *relation_formula(const struct samples *samples)
{
    AUTO(ptr_free) struct example *with_x = xcalloc(samples->count, sizeof *with_x);
    struct samples known = {.feature = samples->feature, .examples = with_x};
    double largest_bytes = 0;
    for (size_t i = 0; i < samples->count; i++) {
        largest_bytes = fmax(largest_bytes, samples->examples[i].need_bytes);
        if (samples->examples[i].x >= 0)
            with_x[known.count++] = samples->examples[i];
    }
    struct curve best = known.count ? best_curve(&known) : (struct curve){0};
    bool has_gaps = known.count < samples->count;
    struct strbuf out = {0};
    if (best.factor <= 0) {
        add_whole_mib(&out, has_gaps ? MARGIN * largest_bytes : best.base);
        return strbuf_take(&out);
    }
    strbuf_puts(&out, has_gaps ? "default(" : "");
    add_whole_mib(&out, best.base);
    strbuf_puts(&out, " + ");
    add_term(&out, &known, &best);
    if (has_gaps) {
        strbuf_puts(&out, ", ");
        add_whole_mib(&out, MARGIN * largest_bytes);
        strbuf_puts(&out, ")");
    }
    return strbuf_take(&out);
}

double relation_saving(const struct samples *samples, size_t parallel)
{
    AUTO(ptr_free) struct past_outcome *tasks = xcalloc(samples->count, sizeof *tasks);
    double reserved_byte_s = 0;
    for (size_t i = 0; i < samples->count; i++) {
        const struct example *e = &samples->examples[i];
        tasks[i] = (struct past_outcome){e->x > 0 ? e->x : 0.5, e->need_bytes, e->seconds,
                                         fmax(e->request_bytes, e->need_bytes)};
        reserved_byte_s += tasks[i].preset_bytes * e->seconds;
    }
    struct backtest_setup replay = {
        .tuning = &learn_defaults, .parallel = parallel, .cap_bytes = INFINITY};
    struct backtest_totals totals = {0};
    backtest_group(&replay, tasks, samples->count, &totals);
    return 1 - totals.reserved_byte_s / reserved_byte_s;
}
