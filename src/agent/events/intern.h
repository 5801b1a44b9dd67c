// Stores each distinct name or tally once in the arena, within the bounds of bare/bounds.h. Safe in
// any thread and in signal handlers.
#pragma once
#include "agent/session.h"
#include "bare/bounds.h"

struct interning {
    uint64_t hash;
    bool (*matches)(const struct interning *wanted, arena_ref ref);
    arena_ref (*store)(const struct interning *wanted);
    enum arena_table table;
    // What this use adds to a new key's weight, or 0. With PRICE_UNPAYABLE, the key has paid.
    uint64_t weight;
};

// 0 if it is new, and too light or without room. The caller then folds it.
arena_ref intern(const struct interning *wanted);
// Memory for `store`, or 0.
arena_ref intern_carve(const struct interning *wanted, size_t size);
// Has the user told that the table has reached its bound.
void intern_note_fold(enum arena_table table);
// The weight that a new key needs now.
uint64_t intern_price(enum arena_table table);
