#include "host/jvm.h"

#include <string.h>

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
