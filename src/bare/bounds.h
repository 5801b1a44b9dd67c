// The one rule by which tables that grow with the program's behaviour stay bounded.
//
// A table takes every key until it has reached its bound. Beyond that, a new key is counted in the
// row of its parent, and is a candidate: it gets a row of its own once its weight has reached the
// price. The price doubles with each further step of growth, so a table ends a few steps above its
// bound, however long the run. No row is ever taken back, since events refer to them.
#pragma once
#include "bare/hash.h"
#include "bare/text.h"

struct bound {
    uint64_t size, step;  // in the table's own unit
    uint64_t first_price; // in that of its weights
};

#define PRICE_UNPAYABLE UINT64_MAX

// 0 below the bound.
static inline uint64_t bound_price(struct bound bound, uint64_t size)
{
    if (LIKELY(size < bound.size))
        return 0;
    uint64_t doublings = (size - bound.size) / bound.step;
    return doublings < (uint64_t)__builtin_clzll(bound.first_price) ? bound.first_price << doublings
                                                                    : PRICE_UNPAYABLE;
}

// A key that comes once among a thousand new ones keeps its place long enough to gather weight.
#define CANDIDATES 4096

struct candidates {
    struct candidate_key {
        uint64_t key, weight;
    } items[CANDIDATES];
};

// Adds to the key's weight. A new key takes the lighter of its two places, and wears down the
// heavier one, as Misra and Gries find frequent items. Racing threads can only lose some weight.
static inline struct candidate_key *candidates_credit(struct candidates *all, uint64_t key,
                                                      uint64_t weight)
{
    struct candidate_key *pair = &all->items[hash_word(key) % (CANDIDATES / 2) * 2];
    unsigned way = pair[0].key == key ? 0 : pair[1].key == key || pair[1].weight < pair[0].weight;
    if (pair[way].key != key) {
        pair[!way].weight = excess(pair[!way].weight, pair[way].weight);
        pair[way] = (struct candidate_key){.key = key};
    }
    pair[way].weight += weight;
    return &pair[way];
}

// The names of the rows that others fold into.
#define OTHER_FILES "(other files)" // in a folder
#define OTHER_LOCKS "(other locks)"
#define OTHER_NAMES "(other names)"
#define OTHER_REGIONS "(other regions)"
#define OTHER_PYTHON_CODE "(other Python code)"
#define OTHER_GENERATED_CODE "(other generated code)"
#define OTHER_THREADS "(other threads)"
#define OTHER_PROCESSES "(other processes)"
#define RARE_PATHS "(rare paths)"

static inline bool path_is_of_others(const char *path)
{
    size_t size = text_length(path) + 1;
    return size > sizeof OTHER_FILES && text_equal(path + size - sizeof OTHER_FILES, OTHER_FILES);
}
