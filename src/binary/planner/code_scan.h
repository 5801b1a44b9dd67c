// Reads all of a module's code, to learn which ranges form one function and where control can
// arrive from outside a function. An entry point marked in vain costs little; a missed one breaks
// the program.
#pragma once
#include "binary/symbols/code_map.h"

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

// A function is one range of the code map, and maybe further *parts*, such as its cold code.
struct range_info {
    uint32_t owner;     // the range where its function begins; NO_RANGE for a part without one
    uint32_t next_part; // of the same function, or NO_RANGE
    uint32_t instructions;
    bool is_part; // not a function's beginning
    bool has_indirect_jump;
    const char *obstacle;   // why it cannot be patched, or NULL
    VEC(struct edge) edges; // branches that leave the range, and all entries of its tables
    number_vec callees;     // if they were asked for
    number_vec labels;      // places in the range whose address it takes
    number_vec data;        // addresses that may be jump tables
};

struct code_scan {
    const struct code_map *map;
    const Elf64_Phdr *segment;   // the one whose code may be patched
    struct range_info *info;     // for each range of the map
    struct bitmap entry_points;  // reached from another function, a jump table or the unwinder
    struct bitmap address_taken; // code takes this address, which may hold data
    bool wants_callees;
    bool complete; // all ranges were read
};

// With `only`, just the ranges flagged there are read, which is enough for hooking their entries.
void code_scan_run(struct code_scan *scan, const struct code_map *map, const bool *only,
                   bool wants_callees);
void code_scan_free(struct code_scan *scan);

static inline uint32_t code_scan_index(const struct code_scan *scan, const struct code_range *range)
{
    return range ? (uint32_t)(range - scan->map->ranges.items) : NO_RANGE;
}
