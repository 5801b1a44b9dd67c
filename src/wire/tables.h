// The names and tallies in an arena, by the bound that they come under; see bare/bounds.h.
#pragma once
#include <stdint.h>

enum arena_table {
    TABLE_OWN, // kymo's own, which need none
    TABLE_PATHS,
    TABLE_NAMES,
    TABLE_GENERATED_CODE,
    TABLE_TALLIES,
    TABLE_PARENTS, // that rows of the others fold into
    ARENA_TABLES,
};

// No path is added once the tables have taken so much of the arena. Paths stop first, and so leave
// room for blocks and for all else.
#define EIGHTHS_FOR_PATHS 3

// What all processes of a recorder share about one table.
struct table_state {
    uint64_t least_price; // set by the recorder
    uint64_t has_folded;  // set by any agent
};
