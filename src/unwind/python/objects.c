#include "unwind/python/objects.h"

#include "bare/text.h"

// A line table of this size belongs to some 200,000 lines. Each part of it takes a system call.
#define MOST_BYTES (4 * MIB)
#define MOST_KEY_BYTES 32

static struct python_bytes bytes_at(struct python_memory *memory, uint64_t address, uint64_t size)
{
    return (struct python_bytes){
        .memory = memory, .address = address, .left = MIN(size, MOST_BYTES)};
}

struct python_bytes python_bytes_of(const struct python_layout *layout,
                                    struct python_memory *memory, uint64_t object)
{
    return bytes_at(memory, object + layout->object_bytes + 2 * sizeof(uint64_t),
                    python_field(layout, memory, object, 0));
}

int python_bytes_next(struct python_bytes *bytes)
{
    if (bytes->at == bytes->end) {
        size_t size = MIN(bytes->left, PYTHON_VIEW_BYTES - bytes->address % PYTHON_VIEW_BYTES);
        const uint8_t *part =
            size ? bytes->memory->view(bytes->memory, bytes->address, size) : NULL;
        if (!part)
            return -1;
        bytes->at = part;
        bytes->end = part + size;
        bytes->address += size;
        bytes->left -= size;
    }
    return *bytes->at++;
}

// Python keeps a path's bytes that are not UTF-8 as the code points from U+DC80 on.
static char *append_utf8(char *to, uint32_t point)
{
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *to++ = (char)(point && point != 0x1f ? point : '?'); // that byte separates names
        return to;
    }
    unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *to++ = (char)(0xff80u >> more | point >> 6 * more);
    while (more--)
        *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return to;
}

struct python_string python_string_of(const struct python_layout *layout,
                                      struct python_memory *memory, uint64_t string)
{
    enum { LENGTH, HASH, STATE, COMPACT = 8, ASCII = 16 };
    // Without the GIL, 3.14 gives the first of the state's bit fields a whole byte.
    uint64_t state = python_field(layout, memory, string, STATE) >>
                     (layout->is_free_threaded && layout->minor >= 14 ? 8 : 2),
             length = python_field(layout, memory, string, LENGTH), width = state & 7;
    // A subclass's string has its characters elsewhere.
    uint64_t start = !(state & COMPACT) ? python_read_word(memory, string + layout->compact_bytes)
                     : state & ASCII    ? string + layout->ascii_bytes
                                        : string + layout->compact_bytes;
    return (struct python_string){
        .bytes =
            bytes_at(memory, start, width == 1 || width == 2 || width == 4 ? length * width : 0),
        .width = (unsigned)width};
}

size_t python_string_next(struct python_string *string, char to[LONGEST_UTF8_BYTES])
{
    int byte = python_bytes_next(&string->bytes);
    if (byte < 0)
        return 0;
    uint32_t point = (uint32_t)byte;
    for (unsigned i = 1; i < string->width; i++)
        point |= (uint32_t)(uint8_t)python_bytes_next(&string->bytes) << 8 * i;
    return (size_t)(append_utf8(to, point) - to);
}

char *python_string_append(const struct python_layout *layout, struct python_memory *memory,
                           uint64_t string, char *to, const char *limit)
{
    struct python_string text = python_string_of(layout, memory, string);
    for (size_t count = 1; count && to + LONGEST_UTF8_BYTES < limit; to += count)
        count = python_string_next(&text, to);
    *to = '\0';
    return to;
}

// Entries follow the hash table, in the order in which they were added.
struct python_entries python_entries_of(const struct python_layout *layout,
                                        struct python_memory *memory, uint64_t dictionary)
{
    enum { KEYS = 2, WITH_HASH = 24, WITHOUT_HASH = 16, HEAD_BYTES = 32, OLD_HEAD_BYTES = 40 };
    uint64_t keys = python_field(layout, memory, dictionary, KEYS);
    const uint8_t *head = memory->view(memory, keys, OLD_HEAD_BYTES);
    if (!head)
        return (struct python_entries){0};
    if (layout->minor <= 10) {
        uint64_t slots = python_word_at(head, 8), table_bytes = slots * (slots <= 0xff     ? 1
                                                                         : slots <= 0xffff ? 2
                                                                                           : 4);
        return (struct python_entries){.first_key = keys + OLD_HEAD_BYTES + table_bytes + 8,
                                       .count = python_word_at(head, 32),
                                       .bytes_each = WITH_HASH};
    }
    bool has_hashes = head[10] == 0; // its keys are not all strings
    return (struct python_entries){.first_key = keys + HEAD_BYTES + (UINT64_C(1) << head[9] % 64) +
                                                (has_hashes ? 8 : 0),
                                   .count = python_word_at(head, 24),
                                   .bytes_each = has_hashes ? WITH_HASH : WITHOUT_HASH};
}

uint64_t python_dictionary_find(const struct python_layout *layout, struct python_memory *memory,
                                uint64_t dictionary, const char *key, size_t most_entries)
{
    struct python_entries entries = python_entries_of(layout, memory, dictionary);
    for (size_t i = 0; i < MIN(entries.count, most_entries); i++) {
        uint64_t place = entries.first_key + i * entries.bytes_each,
                 string = python_read_word(memory, place);
        if (!string || python_field(layout, memory, string, 0) != text_length(key))
            continue;
        char text[MOST_KEY_BYTES];
        python_string_append(layout, memory, string, text, text + sizeof text);
        if (text_equal(text, key))
            return python_read_word(memory, place + sizeof(uint64_t));
    }
    return 0;
}

bool python_type_has_name(const struct python_layout *layout, struct python_memory *memory,
                          uint64_t type, const char *name)
{
    enum { NAME = 1 };
    const char *text =
        memory->view(memory, python_field(layout, memory, type, NAME), text_length(name) + 1);
    return text && text_equal(text, name);
}
