// Names for records. Safe in any thread and in signal handlers.
#pragma once
#include "agent/session.h"

// 0 if there is no room. Longer names are cut at WIRE_NAME_MAX_BYTES.
arena_ref name_intern(enum name_category category, const char *text);
// `address` is that of the function that is named, or of the place that the name is to end with.
arena_ref name_intern_at(enum name_category category, const char *text, uint64_t address);

// Remembers a name that never changes, until the next fork or attach.
struct label {
    uint64_t cached; // the agent's generation above the reference
};

arena_ref label_fill(struct label *label, enum name_category category, const char *text,
                     uint64_t address);

static ALWAYS_INLINE arena_ref label_name(struct label *label, enum name_category category,
                                          const char *text, uint64_t address)
{
    uint64_t cached = LOAD(label->cached);
    return LIKELY(cached >> 32 == agent.generation) ? (arena_ref)cached
                                                    : label_fill(label, category, text, address);
}

#define CONSTANT_NAME(category, text)           \
    ({                                          \
        static struct label label_;             \
        label_name(&label_, category, text, 0); \
    })
