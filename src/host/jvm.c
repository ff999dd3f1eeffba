#include "host/jvm.h"

#include "base/str.h"

size_t jvm_drop_notices(char *bytes, size_t length)
{
    static const char head[] = "Picked up JAVA_TOOL_OPTIONS: ", tail[] = JVM_OPTIONS_END "\n";
    char *at = bytes, *end = bytes + length;
    while ((at = memmem(at, (size_t)(end - at), head, strlen(head)))) {
        char *next = memchr(at, '\n', (size_t)(end - at));
        if (!next++)
            break;
        if (memcmp(next - strlen(tail), tail, strlen(tail)) != 0) {
            at = next;
            continue;
        }
        memmove(at, next, (size_t)(end - next));
        end -= next - at;
    }
    return (size_t)(end - bytes);
}

static bool reads_errors(const char *line)
{
    static const char *const merges[] = {"2>&1", "&>", "|&", "STDOUT", "stderr"};
    bool merged = false;
    for (size_t i = 0; i < ARRAY_LEN(merges); i++)
        merged |= strstr(line, merges[i]) != NULL;
    const char *target = strchr(line, '>') ?: "";
    return merged && strcasestr(line, "java") && !strcasestr(target, "log") &&
           !strstr(target, "/dev/null");
}

bool jvm_errors_are_read(const char *scripts)
{
    for (const char *at = scripts, *end; *at; at = end + (*end != '\0')) {
        end = strchrnul(at, '\n');
        while (*end && end > at && end[-1] == '\\')
            end = strchrnul(end + 1, '\n');
        AUTO(str_free) char *line = str_ndup(at, (size_t)(end - at));
        if (line[strspn(line, " \t")] != '#' && reads_errors(line))
            return true;
    }
    return false;
}
