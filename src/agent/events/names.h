// Names for records. Safe in any thread and in signal handlers.
#pragma once
#include "agent/events/cached_name.h"
#include "agent/session.h"

// Beyond the bound, a name is OTHER_NAMES until it has been used often enough. 0 if there is no
// room even for that, which is counted. Longer names are cut at WIRE_NAME_MAX_BYTES.
arena_ref name_intern(enum name_category category, const char *text);
// `address` is that of the function that is named, or of the place that the name is to end with.
arena_ref name_intern_at(enum name_category category, const char *text, uint64_t address);
// These two give 0 instead of folding. The first never adds a name beyond the bound.
arena_ref name_intern_within_bound(enum name_category category, const char *text);
// For a text in a buffer that is reused at once. See struct interning for the weight.
arena_ref name_intern_in(enum arena_table table, uint64_t weight, enum name_category category,
                         const char *text);

// A cache by the text's address. A hit must be checked, since a buffer may hold another name by
// now.
static ALWAYS_INLINE const struct wire_name **recent_name_slot(const char *text, uint64_t address)
{
    struct session *session = agent.session;
    uint64_t place = (uintptr_t)text + address;
    return &session->names_by_address[(place ^ place >> 9) % COUNT_OF(session->names_by_address)];
}

// Compares by words. These may reach past the text's end, but never into another page.
static ALWAYS_INLINE bool name_has_text(const struct wire_name *name, const char *text)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    size_t last = name->size / 8;
    if ((uintptr_t)text % CPU_MIN_PAGE_BYTES + 8 * last + 8 > CPU_MIN_PAGE_BYTES)
        return false;
    for (size_t i = 0; i < last; i++)
        if (((const word *)text)[i] != ((const word *)name->text)[i])
            return false;
    return !((((const word *)text)[last] ^ ((const word *)name->text)[last])
             << (56 - name->size % 8 * 8));
}

// 0 unless the name was interned lately with its text at the same address.
static ALWAYS_INLINE arena_ref name_find_recent(enum name_category category, const char *text,
                                                uint64_t address)
{
    const struct wire_name *name = LOAD(*recent_name_slot(text, address));
    return LIKELY(name && name->category == category && name->address == address &&
                  name_has_text(name, text))
               ? name->self
               : 0;
}

// When a library is unloaded, whose addresses another may get.
void names_forget_recent(void);

arena_ref cached_name_fill(struct cached_name *cached_name, enum name_category category,
                           const char *text, uint64_t address);

static ALWAYS_INLINE arena_ref cached_name_get(struct cached_name *cached_name,
                                               enum name_category category, const char *text,
                                               uint64_t address)
{
    uint64_t cached = LOAD(cached_name->cached);
    return LIKELY(cached >> 32 == agent.generation)
               ? (arena_ref)cached
               : cached_name_fill(cached_name, category, text, address);
}

#define CONSTANT_NAME(category, text)                      \
    ({                                                     \
        static struct cached_name cached_name_;            \
        cached_name_get(&cached_name_, category, text, 0); \
    })
