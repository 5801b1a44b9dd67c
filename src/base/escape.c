#include "base/escape.h"

size_t character_bytes(const char *start)
{
    const uint8_t *text = (const uint8_t *)start;
    // By length, the least code point that is not an overlong encoding.
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *text < 0x80   ? 1
                  : *text < 0xc0 ? 0
                  : *text < 0xe0 ? 2
                  : *text < 0xf0 ? 3
                  : *text < 0xf8 ? 4
                                 : 0;
    uint32_t code = *text & (0xffu >> (size + 1));
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    return code < least[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : size;
}

void escape_for_terminal(struct buffer *out, const char *text)
{
    for (size_t size; *text; text += MAX(size, 1)) {
        uint8_t first = (uint8_t)*text;
        size = character_bytes(text);
        // C0, DEL, and C1, which is U+0080 to U+009F.
        bool is_control =
            first < ' ' || first == 0x7f || (first == 0xc2 && (uint8_t)text[1] < 0xa0);
        buffer_append(out, size && !is_control ? text : "?", size && !is_control ? size : 1);
    }
}

void print_line(FILE *out, const char *text)
{
    SCOPED_BUFFER(line);
    escape_for_terminal(&line, text);
    fprintf(out, "%s\n", buffer_text(&line));
}

void escape_as_utf8(struct buffer *out, const char *text)
{
    for (size_t size; *text; text += MAX(size, 1)) {
        size = character_bytes(text);
        buffer_append(out, size ? text : REPLACEMENT_CHARACTER,
                      size ? size : strlen(REPLACEMENT_CHARACTER));
    }
}
