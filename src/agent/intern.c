#include "agent/intern.h"

// Tables never move, so readers need no lock: when one has no room nearby, the next is tried.
#define FIRST_TABLE_SLOTS UINT64_C(2048)
#define PROBES_PER_TABLE 8

static uint64_t *table_get(unsigned level, size_t slots)
{
    uint64_t *table = LOAD(agent.session->intern_tables[level]), *fresh;
    if (table || !(fresh = memory_wiped_on_fork(slots * sizeof *table)))
        return table;
    if (COMPARE_SWAP(agent.session->intern_tables[level], table, fresh))
        return fresh;
    sys_unmap(fresh, slots * sizeof *table);
    return table;
}

// A slot holds the upper half of the hash above the reference.
arena_ref intern(const struct interning *wanted)
{
    uint64_t hash = wanted->hash;
    arena_ref stored = 0;
    for (unsigned level = 0; level < INTERN_TABLES; level++) {
        size_t slots = FIRST_TABLE_SLOTS << (2 * level);
        uint64_t *table = table_get(level, slots);
        for (size_t i = 0; table && i < PROBES_PER_TABLE; i++) {
            uint64_t *slot = &table[(hash + i) & (slots - 1)], seen = LOAD(*slot);
            if (!seen) {
                if (!stored && !(stored = wanted->store(wanted)))
                    return 0;
                if (COMPARE_SWAP(*slot, seen, hash >> 32 << 32 | stored))
                    return stored;
            }
            if (seen >> 32 == hash >> 32 && wanted->matches(wanted, (arena_ref)seen))
                return (arena_ref)seen;
        }
    }
    return stored;
}
