#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_signed_leb(struct buffer *buffer, int64_t value)
{
    for (; value < -64 || value > 63; value >>= 7)
        buffer_fixed(buffer, (uint64_t)value | 0x80, 1);
    buffer_fixed(buffer, (uint64_t)value & 0x7f, 1);
}

void buffer_align(struct buffer *buffer, size_t alignment)
{
    if (buffer->count % alignment)
        VEC_REACH(*buffer, ALIGN_UP(buffer->count, alignment) - 1);
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    // Most texts fit the first guess; a longer one is formatted a second time.
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf((char *)buffer_room(buffer, room), room, format, arguments);
        va_end(arguments);
        if (size < 0 || (size_t)size < room) {
            buffer->count += (size_t)MAX(size, 0);
            return;
        }
        room = (size_t)size + 1;
    }
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_room(buffer, 1) = '\0';
    return (char *)buffer->items;
}

void buffer_free(struct buffer *buffer)
{
    VEC_FREE(*buffer);
}
