#include "agent/names.h"

#include "agent/intern.h"
#include "agent/module_image.h"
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
    arena_ref ref = arena_carve(arena, sizeof(struct wire_name) + wanted->size + 1);
    struct wire_name *name = arena_at(arena, ref, sizeof *name + wanted->size + 1);
    if (!name)
        return 0;
    *name = (struct wire_name){wanted->address, (uint16_t)wanted->size, (uint16_t)wanted->category,
                               ref};
    memcpy(name->text, wanted->text, wanted->size);
    return ref;
}

static NOINLINE arena_ref name_find_or_add(enum name_category category, const char *text,
                                           uint64_t address)
{
    size_t size = 0;
    while (size < WIRE_NAME_MAX_BYTES && text[size])
        size++;
    uint64_t hash = hash_word(hash_bytes(text, size) + category + (address << 8));
    struct wanted_name wanted = {{hash, name_matches, name_store}, category, text, address, size};
    return intern(&wanted.base);
}

static void remember_if_literal(const char *text, arena_ref ref)
{
    uintptr_t address = (uintptr_t)text;
    const struct module *module = module_table_find(modules_acquire(), address);
    if (module && !(ref >> LITERAL_REF_BITS) && module_image_is_constant(module, address))
        STORE(agent.session->literals[address % (1 << NAME_SLOT_BITS)],
              address >> NAME_SLOT_BITS << LITERAL_REF_BITS | ref);
    modules_release();
}

void names_forget_literals(void)
{
    for (size_t i = 0; i < 1 << NAME_SLOT_BITS; i++) {
        STORE(agent.session->literals[i], 0);
        STORE(agent.session->names_by_address[i], NULL);
    }
}

arena_ref name_intern_slowly(enum name_category category, const char *text, uint64_t address)
{
    arena_ref ref = name_find_or_add(category, text, address);
    STORE(*name_guess(text, address),
          arena_at(&agent.session->arena, ref, sizeof(struct wire_name)));
    // Where a region takes more than a record, it must not go the short way.
    if (category == NAME_USER && !address && agent.options.use_cycle_counter && !agent.causal &&
        !agent.options.meters_regions)
        remember_if_literal(text, ref);
    return ref;
}

arena_ref name_intern_at(enum name_category category, const char *text, uint64_t address)
{
    return name_intern_inline(category, text, address);
}

arena_ref name_intern(enum name_category category, const char *text)
{
    return name_intern_at(category, text, 0);
}

arena_ref label_fill(struct label *label, enum name_category category, const char *text,
                     uint64_t address)
{
    arena_ref ref = name_find_or_add(category, text, address);
    if (ref)
        STORE(label->cached, (uint64_t)agent.generation << 32 | ref);
    return ref;
}
