#include "report/keyed_mark.h"

#include "os/file.h"

bool keyed_is_marked(struct json_item record)
{
    const char *after = record.value.end + (*record.value.end == ',');
    return record.key.start[-1] == '\n' && str_starts(after, KEYED_MARK);
}

bool keyed_has_mark(const char *path)
{
    AUTO(stream_close) FILE *file = file_open_own(path);
    char last[sizeof KEYED_MARK] = {0};
    if (!file || !fread(last, 1, sizeof last - 1, file) || !str_equal(last, "{\n\""))
        return false;
    for (int c = 0; c != '\n' && (c = getc_unlocked(file)) != EOF;) {
        memmove(last, last + 1, sizeof last - 1);
        last[sizeof last - 2] = (char)c;
    }
    return str_equal(last, KEYED_MARK);
}
