// Reads all of a module's code, to learn which ranges form one function and where control can
// arrive from outside a function. A place marked in vain costs little; one missed breaks the
// program.
#pragma once
#include "binary/code_map.h"

struct bitmap {
    uint64_t start, size;
    uint64_t *words;
};

static inline bool bitmap_has(const struct bitmap *bitmap, uint64_t address)
{
    uint64_t index = address - bitmap->start;
    return index < bitmap->size && bitmap->words[index / 64] >> index % 64 & 1;
}

struct bitmap bitmap_over(uint64_t start, uint64_t end);
void bitmap_add(struct bitmap *bitmap, uint64_t address);

#define NO_RANGE UINT32_MAX

struct edge {
    uint64_t target;
    uint64_t table; // the jump table that holds it; 0 for a branch
    bool is_conditional;
};

struct range_facts {
    uint32_t owner;     // the range where its function begins; NO_RANGE for a part without one
    uint32_t next_part; // of the same function, or NO_RANGE
    uint32_t instructions;
    bool is_part; // not a function's beginning
    bool has_indirect_jump;
    const char *flaw;       // why it cannot be patched, or NULL
    VEC(struct edge) edges; // branches that leave the range, and all entries of its tables
    number_vec callees;     // if they were asked for
    number_vec labels;      // places in the range whose address it takes
    number_vec data;        // addresses that may be jump tables
};

struct survey {
    const struct code_map *map;
    const Elf64_Phdr *segment; // the one whose code may be patched
    struct range_facts *facts; // for each range of the map
    struct bitmap entered; // by a branch that is not the function's own, a table or the unwinder
    struct bitmap named;   // code takes this address, which may hold data
    bool wants_callees;
    bool complete;
};

// With `only`, just the ranges flagged there are read, which is enough for hooking their entries.
void survey_take(struct survey *survey, const struct code_map *map, const bool *only,
                 bool wants_callees);
void survey_free(struct survey *survey);

static inline uint32_t survey_index(const struct survey *survey, const struct code_range *range)
{
    return range ? (uint32_t)(range - survey->map->ranges.items) : NO_RANGE;
}
