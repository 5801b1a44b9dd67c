// A growing hash table from words to small structures, in mappings of its own. A zeroed one is
// empty. It has no lock, and adding or removing moves the values.
#pragma once
#include "agent/memory.h"
#include "bare/hash.h"

struct word_map {
    uint64_t *slots; // each a key plus one, and then its value
    size_t capacity, count, slot_words;
};

static ALWAYS_INLINE uint64_t *word_map_slot(const struct word_map *map, uint64_t key)
{
    for (size_t index = hash_word(key);; index++) {
        uint64_t *slot = map->slots + (index & (map->capacity - 1)) * map->slot_words;
        if (*slot == key + 1 || !*slot)
            return slot;
    }
}

// NULL if it is absent.
static ALWAYS_INLINE void *word_map_find(const struct word_map *map, uint64_t key)
{
    uint64_t *slot = map->count ? word_map_slot(map, key) : NULL;
    return slot && *slot ? slot + 1 : NULL;
}

// Finds it, or adds it with a zeroed value. NULL without memory.
void *word_map_add(struct word_map *map, uint64_t key, size_t value_bytes);
// Takes what one of the two gave.
void word_map_remove(struct word_map *map, void *value);
void word_map_free(struct word_map *map);
