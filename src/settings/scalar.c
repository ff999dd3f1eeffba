/* Numbers, amounts and choices, from text. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <strings.h>

#include "base/text.h"
#include "settings/value.h"

int choice_index(const char *choices, const char *word)
{
    AUTO(strvec_free) struct strvec words = {0};
    strvec_split(&words, choices, '|');
    for (size_t i = 0; word && i < words.count; i++)
        if (strcasecmp(words.items[i], word) == 0)
            return (int)i;
    return -1;
}

char *choice_word(const char *choices, int index)
{
    AUTO(strvec_free) struct strvec words = {0};
    strvec_split(&words, choices, '|');
    return str_dup(index >= 0 && (size_t)index < words.count ? words.items[index] : "");
}

bool value_read_choice(const char *choices, const char *text, int *index, struct error *err)
{
    *index = choice_index(choices, text);
    if (*index >= 0)
        return true;
    AUTO(strvec_free) struct strvec words = {0};
    strvec_split(&words, choices, '|');
    struct nearest near = {.typed = text};
    for (size_t i = 0; i < words.count; i++)
        nearest_offer(&near, words.items[i]);
    if (near.best)
        error_hint(err, "did you mean '%s'?", near.best);
    AUTO(str_free) char *list = strvec_join(&words, ", ");
    return error_set(err, "'%s' is not one of: %s", text, list);
}

bool value_read_whole(const char *text, int64_t least, int64_t most, int64_t *number,
                      struct error *err)
{
    if (!str_to_int(text, number) || *number < least)
        return error_set(err, "'%s' is not a whole number of %" PRId64 " or more", text, least);
    if (*number > most)
        return error_set(err, "%s is more than the most, %" PRId64, text, most);
    return true;
}

bool value_read_amount(const char *text, double *amount, struct error *err)
{
    char *end = NULL;
    *amount = strtod(text, &end);
    if (end != text && !*end && !strpbrk(text, "xX") && isfinite(*amount) && *amount >= 0)
        return true;
    if (strpbrk(text, ",$"))
        error_hint(err, "write only digits and a decimal point, as in 1200.5");
    return error_set(err, "'%s' is not a number of 0 or more", text);
}

struct shown value_show_amount(double amount)
{
    struct shown shown = {{0}};
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(shown.text, sizeof shown.text, "%.*g", digits, amount);
        if (strtod(shown.text, NULL) == amount)
            break;
    }
    return shown;
}

static const struct {
    const char *name;
    int number;
} signals[] = {
    {"HUP", SIGHUP},   {"INT", SIGINT},   {"QUIT", SIGQUIT}, {"ILL", SIGILL},     {"TRAP", SIGTRAP},
    {"ABRT", SIGABRT}, {"BUS", SIGBUS},   {"FPE", SIGFPE},   {"KILL", SIGKILL},   {"USR1", SIGUSR1},
    {"SEGV", SIGSEGV}, {"USR2", SIGUSR2}, {"PIPE", SIGPIPE}, {"ALRM", SIGALRM},   {"TERM", SIGTERM},
    {"CONT", SIGCONT}, {"STOP", SIGSTOP}, {"TSTP", SIGTSTP}, {"URG", SIGURG},     {"XCPU", SIGXCPU},
    {"XFSZ", SIGXFSZ}, {"PWR", SIGPWR},   {"SYS", SIGSYS},   {"WINCH", SIGWINCH},
};

bool value_read_signal(const char *text, int *number, struct error *err)
{
    int64_t whole = 0;
    *number = str_to_int(text, &whole) && whole > 0 && whole < NSIG ? (int)whole : 0;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        if (strcasecmp(name, signals[i].name) == 0)
            *number = signals[i].number;
    if (*number)
        return true;
    error_hint(err, "give a name such as USR1 or TERM, or a number");
    return error_set(err, "'%s' is not a signal", text);
}
