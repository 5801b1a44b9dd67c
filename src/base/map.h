// A hash table from numbers to numbers. A zeroed one is empty, and the value 0 means absent.
#pragma once
#include "bare/hash.h"
#include "base/alloc.h"

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries;
    size_t capacity, count;
};

static inline uint64_t key_pair(uint64_t high, uint64_t low)
{
    return high << 32 | low;
}

static inline struct map_entry *map_probe(const struct map *map, uint64_t key)
{
    size_t index = hash_word(key) & (map->capacity - 1);
    while (map->entries[index].value && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_probe(map, key)->value : 0;
}

// `value` may not be 0.
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);
