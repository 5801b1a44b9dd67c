#include "base/string_table.h"

// Leaves in `key` where the text belongs.
static uint32_t look_up(const struct strings *strings, const char *text, size_t size, uint64_t *key)
{
    uint64_t id;
    for (*key = hash_bytes(text, size); (id = map_get(&strings->by_hash, *key)); ++*key) {
        const char *known = strings->texts.items[id - 1];
        if (strncmp(known, text, size) == 0 && !known[size])
            break;
    }
    return (uint32_t)id;
}

uint32_t strings_find(const struct strings *strings, const char *text)
{
    return look_up(strings, text, strlen(text), &(uint64_t){0});
}

uint32_t strings_add_part(struct strings *strings, const char *text, size_t size)
{
    size = size ? strnlen(text, size) : 0;
    if (!size)
        return 0;
    uint64_t key;
    uint32_t id = look_up(strings, text, size, &key);
    if (id)
        return id;
    VEC_PUSH(strings->texts, text_copy_part(text, size));
    map_put(&strings->by_hash, key, strings->texts.count);
    return (uint32_t)strings->texts.count;
}

void strings_free(struct strings *strings)
{
    text_vec_free(&strings->texts);
    map_free(&strings->by_hash);
}
