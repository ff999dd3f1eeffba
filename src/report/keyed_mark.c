#include "report/keyed_mark.h"

#include "os/file.h"

bool keyed_is_marked(struct json_span key)
{
    return key.start[-1] == '\n' && str_starts(key.end, KEYED_MARK);
}

bool keyed_has_mark(const char *path)
{
    AUTO(stream_close) FILE *file = file_open_own(path);
    char head[1 << 14] = {0};
    if (!file || !fread(head, 1, sizeof head - 1, file) || !str_starts(head, "{\n\""))
        return false;
    struct json_fault fault;
    struct json_span key = {head + 2, json_scan_value(head + 2, head + strlen(head), &fault)};
    return key.end && keyed_is_marked(key);
}
