#include "sources/user/literals.h"

#include "agent/notifiers.h"
#include "agent/patching/module_image.h"

uint64_t literals[LITERAL_SLOTS];
static bool is_used; // most programs have no region, and need not touch the table's page

void literal_remember(const char *text, arena_ref name)
{
    uintptr_t address = (uintptr_t)text;
    const struct module *module = module_table_find(modules_acquire(), address);
    if (module && !(name >> LITERAL_REF_BITS) && module_image_is_constant(module, address)) {
        STORE(is_used, true);
        STORE(literals[address % LITERAL_SLOTS],
              address >> LITERAL_SLOT_BITS << LITERAL_REF_BITS | name);
    }
    modules_release();
}

static void forget_all(void)
{
    for (size_t i = 0; LOAD(is_used) && i < LITERAL_SLOTS; i++)
        STORE(literals[i], 0);
}
ON(session_start, forget_all, IN_EVERY_SESSION);
ON(modules_unloaded, forget_all, IN_EVERY_SESSION);
