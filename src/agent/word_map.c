#include "agent/word_map.h"

#define FIRST_CAPACITY ((size_t)32)

static size_t slot_bytes(const struct word_map *map)
{
    return map->slot_words * sizeof(uint64_t);
}

void word_map_free(struct word_map *map)
{
    if (map->slots)
        sys_unmap(map->slots, map->capacity * slot_bytes(map));
    *map = (struct word_map){0};
}

static bool grow(struct word_map *map, size_t value_bytes)
{
    struct word_map larger = {.slots = NULL,
                              .capacity = MAX(2 * map->capacity, FIRST_CAPACITY),
                              .count = map->count,
                              .slot_words =
                                  1 + ALIGN_UP(value_bytes, sizeof(uint64_t)) / sizeof(uint64_t)};
    if (!(larger.slots = sys_map(larger.capacity * slot_bytes(&larger))))
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const uint64_t *slot = map->slots + i * map->slot_words;
        if (*slot)
            memcpy(word_map_slot(&larger, *slot - 1), slot, slot_bytes(map));
    }
    word_map_free(map);
    *map = larger;
    return true;
}

void *word_map_add(struct word_map *map, uint64_t key, size_t value_bytes)
{
    if (UNLIKELY(2 * map->count >= map->capacity) && !grow(map, value_bytes))
        return NULL;
    uint64_t *slot = word_map_slot(map, key);
    if (!*slot) {
        memset(slot, 0, slot_bytes(map));
        *slot = key + 1;
        map->count++;
    }
    return slot + 1;
}

// Later entries move up, so that no search ends early at the gap.
void word_map_remove(struct word_map *map, void *value)
{
    size_t mask = map->capacity - 1;
    size_t gap = (uint32_t)((uint64_t *)value - map->slots) / (uint32_t)map->slot_words;
    for (size_t index = (gap + 1) & mask; map->slots[index * map->slot_words];
         index = (index + 1) & mask) {
        const uint64_t *slot = map->slots + index * map->slot_words;
        if (((index - hash_word(*slot - 1)) & mask) >= ((index - gap) & mask)) {
            memcpy(map->slots + gap * map->slot_words, slot, slot_bytes(map));
            gap = index;
        }
    }
    map->slots[gap * map->slot_words] = 0;
    map->count--;
}
