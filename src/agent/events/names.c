#include "agent/events/names.h"

#include "agent/events/intern.h"
#include "bare/hash.h"

struct wanted_name {
    struct interning base;
    enum name_category category;
    const char *text;
    uint64_t address;
    size_t size;
};

static ALWAYS_INLINE bool name_is(arena_ref ref, enum name_category category, const char *text,
                                  uint64_t address)
{
    const struct wire_name *name = arena_at(&agent.session->arena, ref, sizeof *name);
    if (!name || name->category != category || name->address != address)
        return false;
    // Stored names hold no zero, so this stops within `text` too.
    size_t size = name->size, i = 0;
    while (i < size && name->text[i] == text[i] && text[i])
        i++;
    return i == size && (!text[i] || size == WIRE_NAME_MAX_BYTES);
}

static bool name_matches(const struct interning *base, arena_ref ref)
{
    const struct wanted_name *wanted = (const struct wanted_name *)base;
    return name_is(ref, wanted->category, wanted->text, wanted->address);
}

static arena_ref name_store(const struct interning *base)
{
    const struct wanted_name *wanted = (const struct wanted_name *)base;
    struct arena_view *arena = &agent.session->arena;
    arena_ref ref = intern_carve(base, sizeof(struct wire_name) + wanted->size + 1);
    struct wire_name *name = arena_at(arena, ref, sizeof *name + wanted->size + 1);
    if (!name)
        return 0;
    *name = (struct wire_name){.address = wanted->address,
                               .size = (uint16_t)wanted->size,
                               .category = (uint16_t)wanted->category,
                               .self = ref};
    memcpy(name->text, wanted->text, wanted->size);
    return ref;
}

static arena_ref name_look_up(enum name_category category, const char *text, uint64_t address,
                              enum arena_table table, uint64_t weight)
{
    size_t size = 0;
    while (size < WIRE_NAME_MAX_BYTES && text[size])
        size++;
    uint64_t hash = hash_word(hash_bytes(text, size) + category + (address << 8));
    struct wanted_name wanted = {.base = {.hash = hash,
                                          .matches = name_matches,
                                          .store = name_store,
                                          .table = table,
                                          .weight = weight},
                                 .category = category,
                                 .text = text,
                                 .address = address,
                                 .size = size};
    return intern(&wanted.base);
}

arena_ref name_intern_in(enum arena_table table, uint64_t weight, enum name_category category,
                         const char *text)
{
    return name_look_up(category, text, 0, table, weight);
}

static arena_ref name_of_others(enum name_category category)
{
    intern_note_fold(TABLE_NAMES);
    // The name of a Python function has parts, which the recorder would look for.
    arena_ref ref = category == NAME_PYTHON
                        ? name_intern_in(TABLE_OWN, 0, NAME_USER, OTHER_PYTHON_CODE)
                        : name_intern_in(TABLE_OWN, 0, category, OTHER_NAMES);
    if (!ref)
        session_count(FAILURE_NO_MEMORY);
    return ref;
}

void names_forget_recent(void)
{
    for (size_t i = 0; i < COUNT_OF(agent.session->names_by_address); i++)
        STORE(agent.session->names_by_address[i], NULL);
}

static arena_ref name_remember(enum name_category category, const char *text, uint64_t address,
                               uint64_t weight)
{
    arena_ref ref = name_look_up(category, text, address, TABLE_NAMES, weight);
    if (ref)
        STORE(*recent_name_slot(text, address),
              arena_at(&agent.session->arena, ref, sizeof(struct wire_name)));
    return ref;
}

arena_ref name_intern_within_bound(enum name_category category, const char *text)
{
    return name_remember(category, text, 0, 0);
}

static NOINLINE arena_ref name_intern_slowly(enum name_category category, const char *text,
                                             uint64_t address)
{
    arena_ref ref = name_remember(category, text, address, 1);
    return ref ? ref : name_of_others(category);
}

arena_ref name_intern_at(enum name_category category, const char *text, uint64_t address)
{
    arena_ref ref = name_find_recent(category, text, address);
    return LIKELY(ref) ? ref : name_intern_slowly(category, text, address);
}

arena_ref name_intern(enum name_category category, const char *text)
{
    return name_intern_at(category, text, 0);
}

arena_ref cached_name_fill(struct cached_name *cached_name, enum name_category category,
                           const char *text, uint64_t address)
{
    arena_ref ref = name_look_up(category, text, address, TABLE_OWN, 0);
    if (ref)
        STORE(cached_name->cached, (uint64_t)agent.generation << 32 | ref);
    else
        session_count(FAILURE_NO_MEMORY);
    return ref;
}
