#include "recorder/process/environment.h"

#include "base/files.h"

void environment_read(struct buffer *environment, int pid)
{
    if (!file_text(environment, "/proc/%d/environ", pid))
        environment->count = 0;
}

const char *environment_find(const struct buffer *environment, const char *name)
{
    size_t size = strlen(name);
    for (size_t at = 0; at < environment->count;) {
        const char *entry = (const char *)environment->items + at;
        if (strncmp(entry, name, size) == 0 && entry[size] == '=')
            return entry + size + 1;
        at += strlen(entry) + 1;
    }
    return NULL;
}
