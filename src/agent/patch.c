#include "agent/patch.h"

#include "agent/hook.h"
#include "agent/probe.h"

#define JUMP_REACH_BYTES (UINT64_C(2040) * MIB)
#define LOWEST_MAPPING (64 * KIB)

enum { OPCODE_SHORT_JUMP = 0xeb, TWO_BYTE_NOP = 0x9066 };

typedef int32_t loose_distance __attribute__((aligned(1), may_alias));
typedef uint64_t loose_word __attribute__((aligned(1), may_alias));

static bool within_reach(const struct module *module, uint64_t address, size_t size)
{
    return MAX(address + size, module->identity.end) - MIN(address, module->identity.start) <
           JUMP_REACH_BYTES;
}

static void *map_within_reach(const struct module *module, uint64_t hint, size_t size)
{
    // Without MAP_FIXED, an address that is taken only makes the kernel choose another.
    long address = SYS(mmap, hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (address > 0 && within_reach(module, (uint64_t)address, size))
        return (void *)address;
    if (address > 0)
        sys_unmap((void *)address, size);
    return NULL;
}

// Below the module if possible: above an executable, the heap wants to grow.
static void *map_near(const struct module *module, size_t size)
{
    size = ALIGN_UP(size, CPU_PAGE_BYTES);
    void *memory = NULL;
    for (uint64_t hint = excess(module->identity.start, size);
         !memory && hint >= LOWEST_MAPPING && within_reach(module, hint, size);
         hint = excess(hint, MIB))
        memory = map_within_reach(module, hint, size);
    for (uint64_t hint = module->identity.start + JUMP_REACH_BYTES - size - CPU_PAGE_BYTES;
         !memory && hint > module->identity.end; hint -= MIB)
        memory = map_within_reach(module, hint, size);
    return memory;
}

static uint8_t *code_of(const struct module *module)
{
    return (uint8_t *)module->identity.code_address;
}

// How much further from the module the code lies than the planner assumed.
static int32_t code_shift(const struct module *module)
{
    return (int32_t)(module->identity.code_address - module->identity.bias -
                     module->plan->code_address);
}

static bool protect(uint64_t start, uint64_t end, bool writable)
{
    uint64_t first = ALIGN_DOWN(start, CPU_PAGE_BYTES);
    return start >= end || SYS(mprotect, first, end - first,
                               PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) == 0;
}

static bool protect_code(const struct module *module, bool writable)
{
    uint64_t start = module->identity.code_address;
    return protect(start, start + plan_count(module->plan, PLAN_CODE), writable);
}

// The planner keeps all sites in one executable segment.
static bool protect_sites(const struct module *module, bool writable)
{
    const struct plan *plan = module->plan;
    return protect(module->identity.bias + plan->sites_start,
                   module->identity.bias + plan->sites_end, writable);
}

bool patch_receive(struct module *module, const struct plan *plan, size_t size)
{
    size = MIN(size, plan->size);
    struct plan *copy = size >= sizeof *plan ? map_near(module, size) : NULL;
    if (!copy)
        return false;
    memcpy(copy, plan, size);
    if (!plan_is_sound(copy, size)) {
        sys_unmap(copy, size);
        return false;
    }
    module->plan = copy;
    module->unwind.code_address = module->identity.code_address =
        (uintptr_t)plan_items(copy, PLAN_CODE);
    STORE(module->unwind.plan, copy);

    const uint32_t *fixups = plan_items(copy, PLAN_FIXUPS);
    for (uint32_t i = 0; i < plan_count(copy, PLAN_FIXUPS); i++)
        *(loose_distance *)(code_of(module) + fixups[i]) -= code_shift(module);
    return true;
}

static void bind_hooks(struct module *module, bool replace)
{
    const struct plan_hook *answers = plan_items(module->plan, PLAN_HOOKS);
    uint32_t answered = 0;
    for (size_t i = 0;
         __start_hooks + i < __stop_hooks && answered < plan_count(module->plan, PLAN_HOOKS); i++) {
        if (!(module->hooks_asked[i / 64] >> i % 64 & 1))
            continue;
        struct hook *hook = __start_hooks[i];
        const struct plan_hook *answer = &answers[answered++];
        uint64_t address = module->identity.bias + answer->address;
        bool placed = replace && answer->slot_offset;
        bool is_first = answer->address && (!hook->address || hook->address == address);
        void *original = placed ? code_of(module) + answer->original_offset : (void *)address;
        if (is_first) {
            hook->address = address;
            hook->original = original;
            hook->is_traced = answer->is_traced;
            module->permanent = true;
        }
        if (placed)
            *(loose_word *)(code_of(module) + answer->slot_offset) =
                (uintptr_t)(is_first ? hook->replacement : original);
    }
}

void patch_bind_hooks(struct module *module)
{
    bind_hooks(module, false);
}

static void probe_switch(const struct module *module, const struct plan_probe *probe, bool on)
{
    uint16_t skip = (uint16_t)((probe->size - 2) << 8 | OPCODE_SHORT_JUMP);
    STORE(*(uint16_t *)(code_of(module) + probe->switch_offset), on ? TWO_BYTE_NOP : skip);
}

static void bind_probes(struct module *module)
{
    for (enum plan_slot slot = 0; slot < PLAN_SLOTS; slot++)
        ((uint64_t *)code_of(module))[slot] = probe_routine(slot);
    const struct plan_probe *probes = plan_items(module->plan, PLAN_PROBES);
    uint32_t count = module->identity.first_probe ? plan_count(module->plan, PLAN_PROBES) : 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tag = (module->identity.first_probe + i) << RECORD_KIND_BITS | RECORD_PROBE;
        *(loose_distance *)(code_of(module) + probes[i].switch_offset + probes[i].tag_distance) =
            (int32_t)tag;
        probe_switch(module, &probes[i], true);
    }
    module->probes_on = count > 0;
    if (count)
        probe_calibrate();
}

static void site_write(const struct module *module, const struct plan_site *site,
                       const uint8_t *bytes)
{
    uint64_t address = module->identity.bias + site->address;
    if (!plan_site_is_atomic(address, site->size)) {
        memcpy((void *)address, bytes, site->size);
        return;
    }
    uint64_t line_end = ALIGN_DOWN(address, CPU_CACHE_LINE_BYTES) + CPU_CACHE_LINE_BYTES;
    uint64_t start = MIN(address, line_end - sizeof(uint64_t));
    uint64_t word = *(volatile loose_word *)start;
    memcpy((char *)&word + (address - start), bytes, site->size);
    *(volatile loose_word *)start = word;
}

static enum patch_outcome write_sites(const struct module *module)
{
    const struct plan_site *sites = plan_items(module->plan, PLAN_SITES);
    uint32_t count = plan_count(module->plan, PLAN_SITES);
    if (!protect_sites(module, true))
        return PATCH_PROTECTED;
    for (uint32_t i = 0; i < count; i++) {
        struct plan_site site = sites[i];
        if (site.ends_in_distance)
            *(loose_distance *)(site.after + site.size - 4) += code_shift(module);
        site_write(module, &site, site.after);
    }
    protect_sites(module, false);
    return PATCH_DONE;
}

static bool code_is_as_planned(const struct module *module)
{
    const struct plan *plan = module->plan;
    const struct plan_site *sites = plan_items(plan, PLAN_SITES);
    uint64_t bias = module->identity.bias;
    if (plan->sites_start < plan->sites_end && (bias + plan->sites_start < module->identity.start ||
                                                bias + plan->sites_end > module->identity.end))
        return false;
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        if (memcmp((const void *)(bias + sites[i].address), sites[i].before, sites[i].size) != 0)
            return false;
    return true;
}

enum patch_outcome patch_apply(struct module *module)
{
    bool built_in = module->identity.flags & MODULE_REWRITTEN;
    enum patch_outcome outcome = PATCH_DONE;
    if (!built_in && !code_is_as_planned(module))
        outcome = PATCH_CODE_DIFFERS;
    else if (!protect_code(module, true))
        outcome = PATCH_PROTECTED;
    bind_hooks(module, outcome == PATCH_DONE);
    if (outcome != PATCH_DONE)
        return outcome;
    bind_probes(module);
    protect_code(module, false);
    if (built_in)
        return PATCH_DONE;
    outcome = write_sites(module);
    module->patched = outcome == PATCH_DONE;
    return outcome;
}

void patch_release(struct module *module)
{
    if (module->plan && !(module->identity.flags & MODULE_REWRITTEN))
        sys_unmap(module->plan, module->plan->size);
}

uint64_t patch_relocate(const struct module *module, uint64_t pc)
{
    const struct plan_place *places = plan_items(module->plan, PLAN_PLACES);
    for (uint32_t i = 0; i < plan_count(module->plan, PLAN_PLACES); i++)
        if (places[i].is_only_copy && module->identity.bias + places[i].address == pc)
            return module->identity.code_address + places[i].code_offset;
    return pc;
}

bool patch_holds(const struct module *module, uint64_t pc)
{
    const struct plan_site *sites = plan_items(module->plan, PLAN_SITES);
    uint64_t address = pc - module->identity.bias;
    // Holes and doors look alike, so a thread at either counts.
    for (uint32_t i = 0;
         address < module->plan->sites_end && i < plan_count(module->plan, PLAN_SITES); i++)
        if (sites[i].address == address && sites[i].ends_in_distance)
            return true;
    return pc - module->identity.code_address < plan_count(module->plan, PLAN_CODE);
}

void patch_undo(struct module *module)
{
    const struct plan_site *sites = plan_items(module->plan, PLAN_SITES);
    if (EXCHANGE(module->patched, false) && protect_sites(module, true)) {
        for (uint32_t i = 0; i < plan_count(module->plan, PLAN_SITES); i++)
            site_write(module, &sites[i], sites[i].before);
        protect_sites(module, false);
    }
    module->probes_on = false;
    module->unwind.plan = module->plan = NULL;
    module->identity.code_address = 0;
}

// With `indices` NULL, all units.
static void switch_off_units(const struct module *module, const uint32_t *indices, uint32_t count)
{
    const struct plan *plan = module->plan;
    const struct plan_unit *units = plan_items(plan, PLAN_UNITS);
    const struct plan_probe *probes = plan_items(plan, PLAN_PROBES);
    const struct plan_site *sites = plan_items(plan, PLAN_SITES);
    if (!protect_code(module, true))
        return;
    bool may_restore = protect_sites(module, true);
    for (uint32_t n = 0; n < count; n++) {
        uint32_t index = indices ? LOAD(indices[n]) : n;
        if (index >= plan_count(plan, PLAN_UNITS))
            continue;
        const struct plan_unit *unit = &units[index];
        for (uint32_t i = 0; i < unit->probe_count; i++)
            probe_switch(module, &probes[unit->first_probe + i], false);
        for (uint32_t i = 0; may_restore && i < unit->restorable_sites; i++)
            site_write(module, &sites[unit->first_site + i], sites[unit->first_site + i].before);
    }
    protect_code(module, false);
    protect_sites(module, false);
}

static void follow_posted_orders(const struct module_table *table)
{
    struct arena_view *arena = &agent.session->arena;
    arena_ref next;
    for (arena_ref ref = EXCHANGE(arena_header(arena)->orders, 0); ref; ref = next) {
        const struct order *order = arena_at(arena, ref, arena_class_bytes(0));
        if (!order)
            return;
        const struct module *module = module_table_find(table, order->module_start);
        if (module && module->probes_on)
            switch_off_units(module, order->units, MIN(LOAD(order->count), ORDER_MAX_UNITS));
        next = order->piece.next;
        arena_give(arena, ref, 0);
    }
}

void patch_follow_orders(void)
{
    struct session *session = agent.session;
    bool alive = session_alive();
    if (alive ? !LOAD(arena_header(&session->arena)->orders) : session->wound_down)
        return;
    if (EXCHANGE(session->patching, 1))
        return;
    const struct module_table *table = modules_acquire();
    if (alive) {
        follow_posted_orders(table);
    } else {
        struct module *module;
        for (size_t i = 0; (module = module_table_at(table, i)); i++)
            if (EXCHANGE(module->probes_on, false))
                switch_off_units(module, NULL, plan_count(module->plan, PLAN_UNITS));
        session->wound_down = true;
    }
    modules_release();
    STORE(session->patching, 0);
}
