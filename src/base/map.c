#include "base/map.h"

static void map_grow(struct map *map)
{
    struct map old = *map;
    map->capacity = MAX(2 * old.capacity, 16);
    map->entries = NEW_ARRAY(struct map_entry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *map_probe(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    // Linear probing stays short while the table is at most half full.
    if (2 * map->count >= map->capacity)
        map_grow(map);
    struct map_entry *entry = map_probe(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){.key = key, .value = value};
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;
    size_t index = (size_t)(map_probe(map, key) - map->entries);
    map->entries[index].value = 0;
    map->count--;
    // A lookup stops at an empty slot, so the entries that follow the new one are inserted again.
    while (map->entries[index = (index + 1) & (map->capacity - 1)].value) {
        struct map_entry entry = map->entries[index];
        map->entries[index].value = 0;
        *map_probe(map, entry.key) = entry;
    }
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
