#include "base/string_table.h"

uint32_t strings_add_part(struct strings *strings, const char *text, size_t size)
{
    size = size ? strnlen(text, size) : 0;
    if (!size)
        return 0;
    uint64_t key = hash_bytes(text, size), id;
    for (; (id = map_get(&strings->by_hash, key)); key++) {
        const char *known = strings->texts.items[id - 1];
        if (strncmp(known, text, size) == 0 && !known[size])
            return (uint32_t)id;
    }
    VEC_PUSH(strings->texts, text_copy_part(text, size));
    map_put(&strings->by_hash, key, strings->texts.count);
    return (uint32_t)strings->texts.count;
}

void strings_free(struct strings *strings)
{
    text_vec_free(&strings->texts);
    map_free(&strings->by_hash);
}
