#include "agent/events/intern.h"

#include "agent/state.h"

// The hash tables never move, so readers need no lock. When the probed slots of one are all taken,
// the next is tried, which is four times as large.
#define FIRST_TABLE_SLOTS UINT64_C(2048)
#define PROBES_PER_TABLE 8

// A row costs kymo outside the program about the same, however short its name is.
#define LEAST_ROW_BYTES ((size_t)256)

// Weights are uses, except that those of paths are nanoseconds in calls.
static const struct {
    struct bound bound; // in bytes
    unsigned eighths;   // of the arena that all tables may have taken; it is small under ulimit -v
} tables[ARENA_TABLES] = {
    [TABLE_OWN] = {{.size = UINT64_MAX}, 8},
    [TABLE_PATHS] = {{.size = 24 * MIB, .step = 256 * KIB, .first_price = 100 * NS_PER_US},
                     EIGHTHS_FOR_PATHS},
    [TABLE_NAMES] = {{.size = 16 * MIB, .step = 256 * KIB, .first_price = 4}, 4},
    [TABLE_GENERATED_CODE] = {{.size = 3 * MIB, .step = 64 * KIB, .first_price = 4}, 4},
    [TABLE_TALLIES] = {{.size = 12 * MIB, .step = 256 * KIB, .first_price = 4}, 4},
    [TABLE_PARENTS] = {{.size = 2 * MIB, .step = 64 * KIB, .first_price = 4}, 5},
};

struct table_sizes {
    uint64_t bytes[ARENA_TABLES];
};

PROCESS_FIELD(struct table_sizes, table_sizes);
PROCESS_STATE(struct candidates, process_candidates);

uint64_t intern_price(enum arena_table table)
{
    return MAX(bound_price(tables[table].bound, LOAD(table_sizes()->bytes[table])),
               LOAD(agent.control->tables[table].least_price));
}

void intern_note_fold(enum arena_table table)
{
    if (!LOAD(agent.control->tables[table].has_folded))
        STORE(agent.control->tables[table].has_folded, 1);
}

static bool may_add(const struct interning *wanted)
{
    uint64_t price = wanted->table == TABLE_OWN ? 0 : intern_price(wanted->table);
    if (LIKELY(wanted->weight >= price))
        return true;
    struct candidates *candidates = wanted->weight ? process_candidates() : NULL;
    return candidates &&
           candidates_credit(candidates, wanted->hash, wanted->weight)->weight >= price;
}

arena_ref intern_carve(const struct interning *wanted, size_t size)
{
    struct arena_header *header = arena_header(&agent.session->arena);
    // What has paid belongs to a row that is there already, or is about to be.
    unsigned eighths = tables[wanted->table].eighths + (wanted->weight == PRICE_UNPAYABLE);
    arena_ref ref = LOAD(header->table_bytes) < header->most_bytes / 8 * eighths
                        ? arena_carve(&agent.session->arena, size)
                        : 0;
    if (!ref)
        return 0;
    size = ALIGN_UP(size, CPU_CACHE_LINE_BYTES);
    FETCH_ADD(header->table_bytes, size);
    // A path is no row by itself, but only with its tally.
    FETCH_ADD(table_sizes()->bytes[wanted->table],
              wanted->table == TABLE_PATHS ? size : MAX(size, LEAST_ROW_BYTES));
    return ref;
}

// A slot holds the upper half of the hash above the reference.
arena_ref intern(const struct interning *wanted)
{
    uint64_t hash = wanted->hash;
    arena_ref stored = 0;
    for (unsigned level = 0; level < INTERN_TABLES; level++) {
        size_t slots = FIRST_TABLE_SLOTS << (2 * level);
        uint64_t *table =
            memory_get_or_map(&agent.session->intern_tables[level], slots * sizeof *table);
        for (size_t i = 0; table && i < PROBES_PER_TABLE; i++) {
            uint64_t *slot = &table[(hash + i) & (slots - 1)], seen = LOAD(*slot);
            if (!seen) {
                if (!stored && (!may_add(wanted) || !(stored = wanted->store(wanted))))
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
