// Names for records. Safe in any thread and in signal handlers.
#pragma once
#include "agent/session.h"

// 0 if there is no room. Longer names are cut at WIRE_NAME_MAX_BYTES.
arena_ref name_intern(enum name_category category, const char *text);
// `address` is that of the function that is named, or of the place that the name is to end with.
arena_ref name_intern_at(enum name_category category, const char *text, uint64_t address);

arena_ref name_intern_slowly(enum name_category category, const char *text, uint64_t address);

// The text's address is only a guess, since a buffer may hold another name by now.
static ALWAYS_INLINE const struct wire_name **name_guess(const char *text, uint64_t address)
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
    if ((uintptr_t)text % CPU_PAGE_BYTES + 8 * last + 8 > CPU_PAGE_BYTES)
        return false;
    for (size_t i = 0; i < last; i++)
        if (((const word *)text)[i] != ((const word *)name->text)[i])
            return false;
    return !((((const word *)text)[last] ^ ((const word *)name->text)[last])
             << (56 - name->size % 8 * 8));
}

static ALWAYS_INLINE arena_ref name_intern_inline(enum name_category category, const char *text,
                                                  uint64_t address)
{
    const struct wire_name *name = LOAD(*name_guess(text, address));
    return LIKELY(name && name->category == category && name->address == address &&
                  name_has_text(name, text))
               ? name->self
               : name_intern_slowly(category, text, address);
}

// The name of a user region that is a string literal needs no look at its text. One word holds its
// reference, below those bits of its address that did not choose the slot.
#define LITERAL_REF_BITS (64 - 47 + NAME_SLOT_BITS)

// 0 unless it has been remembered.
static ALWAYS_INLINE arena_ref name_of_literal(const char *text)
{
    uint64_t entry = LOAD(agent.session->literals[(uintptr_t)text % (1 << NAME_SLOT_BITS)]);
    return entry >> LITERAL_REF_BITS == (uintptr_t)text >> NAME_SLOT_BITS
               ? entry % (1 << LITERAL_REF_BITS)
               : 0;
}

// When a library is unloaded.
void names_forget_literals(void);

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
