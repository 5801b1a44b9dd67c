// Interns strings: equal texts get one id, from 1 on. 0 is the empty string. The texts never move.
#pragma once
#include "base/map.h"
#include "base/vec.h"

struct strings {
    text_vec texts;
    struct map by_hash;
};

// Adds the first `size` bytes of `text`, or those before a zero byte.
uint32_t strings_add_part(struct strings *strings, const char *text, size_t size);
// 0 if it is not there.
uint32_t strings_find(const struct strings *strings, const char *text);
void strings_free(struct strings *strings);

static inline uint32_t strings_add(struct strings *strings, const char *text)
{
    return text ? strings_add_part(strings, text, strlen(text)) : 0;
}

static inline const char *strings_text(const struct strings *strings, uint64_t id)
{
    return id && id <= strings->texts.count ? strings->texts.items[id - 1] : "";
}
