#include "wire/own_status.h"

#include <fcntl.h>

#include "bare/sys.h"
#include "bare/text.h"

uint64_t own_status_number(const char *field, uint64_t *read_bytes)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC), size;
    if (fd < 0)
        return 0;
    // Only the beginning of each line is kept: the list of groups can be very long.
    char text[512], line[64] = "";
    const char *value = NULL;
    for (size_t length = 0; !value && (size = SYS(read, fd, text, sizeof text)) > 0;) {
        *read_bytes += (uint64_t)size;
        for (long i = 0; i < size && !value; i++) {
            if (text[i] == '\n') {
                line[length] = '\0';
                value = text_after(line, field);
                length = 0;
            } else if (length + 1 < sizeof line) {
                line[length++] = text[i];
            }
        }
    }
    SYS(close, fd);
    return value ? text_take_number(&value) : 0;
}
