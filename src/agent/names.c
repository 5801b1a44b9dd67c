#include "agent/names.h"

#include "bare/hash.h"

// Tables never move, so readers need no lock: when one has no room nearby, the next is tried.
#define FIRST_TABLE_SLOTS UINT64_C(512)
#define PROBES_PER_TABLE 8

static bool name_matches(arena_ref ref, enum name_category category, const char *text)
{
    struct arena_view *arena = &agent.session->arena;
    const struct wire_name *name = arena_at(arena, ref, sizeof *name);
    if (!name || name->category != category)
        return false;
    // Stored names hold no zero, so this stops within `text` too.
    size_t size = name->size, i = 0;
    while (i < size && name->text[i] == text[i] && text[i])
        i++;
    return i == size && (!text[i] || size == WIRE_NAME_MAX_BYTES);
}

static arena_ref name_store(enum name_category category, const char *text, size_t size)
{
    struct arena_view *arena = &agent.session->arena;
    arena_ref ref = arena_carve(arena, sizeof(struct wire_name) + size + 1);
    struct wire_name *name = arena_at(arena, ref, sizeof *name + size + 1);
    if (!name)
        return 0;
    *name = (struct wire_name){(uint16_t)size, (uint16_t)category};
    memcpy(name->text, text, size);
    return ref;
}

static uint64_t *table_get(unsigned level, size_t slots)
{
    uint64_t *table = LOAD(agent.session->name_tables[level]), *fresh;
    if (table || !(fresh = memory_wiped_on_fork(slots * sizeof *table)))
        return table;
    if (COMPARE_SWAP(agent.session->name_tables[level], table, fresh))
        return fresh;
    sys_unmap(fresh, slots * sizeof *table);
    return table;
}

// A slot holds the upper half of the hash above the reference.
static NOINLINE arena_ref name_find_or_add(enum name_category category, const char *text)
{
    size_t size = 0;
    while (size < WIRE_NAME_MAX_BYTES && text[size])
        size++;
    uint64_t hash = hash_word(hash_bytes(text, size) + category);
    arena_ref stored = 0;
    for (unsigned level = 0; level < NAME_TABLES; level++) {
        size_t slots = FIRST_TABLE_SLOTS << (2 * level);
        uint64_t *table = table_get(level, slots);
        for (size_t i = 0; table && i < PROBES_PER_TABLE; i++) {
            uint64_t *slot = &table[(hash + i) % slots], seen = LOAD(*slot);
            if (!seen) {
                if (!stored && !(stored = name_store(category, text, size)))
                    return 0;
                if (COMPARE_SWAP(*slot, seen, hash >> 32 << 32 | stored))
                    return stored;
            }
            if (seen >> 32 == hash >> 32 && name_matches((arena_ref)seen, category, text))
                return (arena_ref)seen;
        }
    }
    return stored;
}

arena_ref name_intern(enum name_category category, const char *text)
{
    // The address is only a guess, since a buffer may hold another name by now.
    struct session *session = agent.session;
    arena_ref *guess =
        &session
             ->names_by_address[hash_word((uintptr_t)text) % COUNT_OF(session->names_by_address)];
    arena_ref ref = LOAD(*guess);
    if (LIKELY(name_matches(ref, category, text)))
        return ref;
    ref = name_find_or_add(category, text);
    STORE(*guess, ref);
    return ref;
}
