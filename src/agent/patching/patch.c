#include "agent/patching/patch.h"

#include "agent/patching/hook_table.h"
#include "agent/patching/module_image.h"
#include "agent/patching/probe.h"
#include "agent/patching/protection.h"
#include "bare/page.h"

#define LOWEST_MAPPING (64 * KIB)
// A hook's jump follows at most an instruction that marks the entry.
#define ENTRY_MARK_BYTES 4
// The instructions that it moves end within this, even if some make room for an island.
#define MOVED_BYTES 48

static bool within_reach(const struct module *module, uint64_t address, size_t size)
{
    return MAX(address + size, module->identity.end) - MIN(address, module->identity.start) <
           LONG_JUMP_REACH_BYTES;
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
    size = ALIGN_UP(size, page_size_bytes());
    void *memory = NULL;
    for (uint64_t hint = excess(module->identity.start, size);
         !memory && hint >= LOWEST_MAPPING && within_reach(module, hint, size);
         hint = excess(hint, MIB))
        memory = map_within_reach(module, hint, size);
    for (uint64_t hint = module->identity.start + LONG_JUMP_REACH_BYTES - size - page_size_bytes();
         !memory && hint > module->identity.end; hint -= MIB)
        memory = map_within_reach(module, hint, size);
    return memory;
}

static uint8_t *code_of(const struct module *module)
{
    return (uint8_t *)module->identity.code_address;
}

// How much further from the module the code lies than the planner assumed.
static int64_t code_shift(const struct module *module)
{
    return (int64_t)(module->identity.code_address - module->identity.bias -
                     module->plan->code_address);
}

// The trampolines are ours alone.
static bool protect_code(const struct module *module, bool writable)
{
    uint64_t start = module->identity.code_address, first = ALIGN_DOWN(start, page_size_bytes());
    uint64_t end = start + plan_count(module->plan, PLAN_CODE);
    return start >= end || SYS(mprotect, first, end - first,
                               PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) == 0;
}

// The planner keeps all sites in one executable segment. Before the program has run, or without
// /proc, that is taken to be as the loader left it.
static bool open_sites(struct opened_text *text, const struct module *module, bool is_first_time)
{
    uint64_t start = module->identity.bias + module->plan->sites_start,
             end = module->identity.bias + module->plan->sites_end;
    if (!(is_first_time && agent.is_preloaded) && protection_open(text, start, end))
        return true;
    return is_first_time &&
           protection_open_as(text, start, end, module_image_protection(module, start));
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
        code_add_to_displacement(code_of(module) + fixups[i], -code_shift(module));
    return true;
}

static void probe_switch(const struct module *module, const struct plan_probe *probe, bool on)
{
    code_switch_probe(code_of(module) + probe->switch_offset, probe->size, on);
}

static void bind_probes(struct module *module)
{
    for (enum plan_slot slot = 0; slot < PLAN_SLOTS; slot++)
        ((uint64_t *)code_of(module))[slot] = probe_routine(slot);
    const struct plan_probe *probes = plan_items(module->plan, PLAN_PROBES);
    uint32_t count = module->identity.first_probe ? plan_count(module->plan, PLAN_PROBES) : 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tag = (module->identity.first_probe + i) << RECORD_KIND_BITS | RECORD_PROBE;
        code_set_probe_tag(code_of(module) + probes[i].switch_offset + probes[i].tag_offset, tag);
        probe_switch(module, &probes[i], true);
    }
    module->probes_on = count > 0;
    if (count)
        probe_calibrate();
}

static void site_write(const struct module *module, const struct plan_site *site,
                       const uint8_t *bytes)
{
    code_store(module->identity.bias + site->address, bytes, site->size);
}

static struct plan_site site_as_placed(const struct module *module, const struct plan_site *planned)
{
    struct plan_site site = *planned;
    plan_site_shift(&site, code_shift(module));
    return site;
}

// Unless the program has written its own code there since.
static void site_restore(const struct module *module, const struct plan_site *planned)
{
    struct plan_site site = site_as_placed(module, planned);
    if (memcmp((const void *)(module->identity.bias + site.address), site.after, site.size) == 0)
        site_write(module, &site, site.before);
}

static enum patch_outcome write_sites(const struct module *module)
{
    const struct plan_site *sites = plan_items(module->plan, PLAN_SITES);
    uint32_t count = plan_count(module->plan, PLAN_SITES);
    struct opened_text text;
    if (!open_sites(&text, module, true))
        return PATCH_PROTECTED;
    for (uint32_t i = 0; i < count; i++) {
        struct plan_site site = site_as_placed(module, &sites[i]);
        site_write(module, &site, site.after);
    }
    protection_close(&text);
    return PATCH_DONE;
}

static bool site_differs(const struct module *module, const struct plan_site *site)
{
    return memcmp((const void *)(module->identity.bias + site->address), site->before,
                  site->size) != 0;
}

// The function whose hook it is, or 0.
static uint64_t hooked_by(const struct plan *plan, const struct plan_site *site)
{
    const struct plan_hook *hooks = plan_items(plan, PLAN_HOOKS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_HOOKS); i++)
        if (hooks[i].slot_offset && site->address - hooks[i].address <= ENTRY_MARK_BYTES)
            return hooks[i].address;
    return 0;
}

// An island may lie in the bytes that the hook would have moved.
static bool can_leave_out(const struct plan *plan, const struct plan_site *site)
{
    const struct plan_site *sites = plan_items(plan, PLAN_SITES);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        if (sites[i].address - site->address < MOVED_BYTES && !hooked_by(plan, &sites[i]))
            return false;
    return hooked_by(plan, site);
}

// Our copy of the plan is still writable.
static void leave_out(struct module *module, struct plan_site *site)
{
    const struct plan *plan = module->plan;
    struct plan_hook *hooks = (struct plan_hook *)plan_items(plan, PLAN_HOOKS);
    struct plan_place *places = (struct plan_place *)plan_items(plan, PLAN_PLACES);
    uint64_t function = hooked_by(plan, site);
    hooks_note_taken(module, function);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_HOOKS); i++)
        hooks[i].slot_offset = hooks[i].address == function ? 0 : hooks[i].slot_offset;
    for (uint32_t i = 0; i < plan_count(plan, PLAN_PLACES); i++)
        places[i].is_only_copy &= places[i].address - site->address >= site->size;
    site->size = site->ends_in_displacement = 0;
}

// Others hook functions too, as UCX does with libc's mmap. Those stay theirs.
static bool fit_plan_to_code(struct module *module)
{
    const struct plan *plan = module->plan;
    struct plan_site *sites = (struct plan_site *)plan_items(plan, PLAN_SITES);
    uint64_t bias = module->identity.bias;
    if (plan->sites_start < plan->sites_end && (bias + plan->sites_start < module->identity.start ||
                                                bias + plan->sites_end > module->identity.end))
        return false;
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        if (site_differs(module, &sites[i]) && !can_leave_out(plan, &sites[i]))
            return false;
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        if (site_differs(module, &sites[i]))
            leave_out(module, &sites[i]);
    return true;
}

enum patch_outcome patch_apply(struct module *module)
{
    bool built_in = module->identity.flags & MODULE_REWRITTEN;
    enum patch_outcome outcome = PATCH_DONE;
    if (!built_in && !fit_plan_to_code(module))
        outcome = PATCH_CODE_DIFFERS;
    else if (!protect_code(module, true))
        outcome = PATCH_PROTECTED;
    hooks_bind(module, outcome == PATCH_DONE);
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
    // A thread at any long jump counts: it may be an island, reached by a short jump.
    for (uint32_t i = 0;
         address < module->plan->sites_end && i < plan_count(module->plan, PLAN_SITES); i++)
        if (sites[i].address == address && sites[i].ends_in_displacement)
            return true;
    return pc - module->identity.code_address < plan_count(module->plan, PLAN_CODE);
}

void patch_undo(struct module *module)
{
    const struct plan_site *sites = plan_items(module->plan, PLAN_SITES);
    struct opened_text text;
    if (EXCHANGE(module->patched, false) && open_sites(&text, module, false)) {
        for (uint32_t i = 0; i < plan_count(module->plan, PLAN_SITES); i++)
            site_restore(module, &sites[i]);
        protection_close(&text);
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
    struct opened_text text;
    bool may_restore = !protection_is_in_use() && open_sites(&text, module, false);
    for (uint32_t n = 0; n < count; n++) {
        uint32_t index = indices ? LOAD(indices[n]) : n;
        if (index >= plan_count(plan, PLAN_UNITS))
            continue;
        const struct plan_unit *unit = &units[index];
        for (uint32_t i = 0; i < unit->probe_count; i++)
            probe_switch(module, &probes[unit->first_probe + i], false);
        for (uint32_t i = 0; may_restore && i < unit->restorable_sites; i++)
            site_restore(module, &sites[unit->first_site + i]);
    }
    protect_code(module, false);
    if (may_restore)
        protection_close(&text);
}

static void apply_posted_commands(const struct module_table *table)
{
    struct arena_view *arena = &agent.session->arena;
    arena_ref next;
    for (arena_ref ref = EXCHANGE(arena_header(arena)->disable_commands, 0); ref; ref = next) {
        const struct disable_command *command = arena_at(arena, ref, arena_class_bytes(0));
        if (!command)
            return;
        const struct module *module = module_table_find(table, command->module_start);
        if (module && module->probes_on)
            switch_off_units(module, command->units, MIN(LOAD(command->count), DISABLE_MAX_UNITS));
        next = command->node.next;
        arena_give(arena, ref, 0);
    }
}

void patch_apply_commands(void)
{
    struct session *session = agent.session;
    bool alive = session_alive();
    if (alive ? !LOAD(arena_header(&session->arena)->disable_commands) : session->probes_are_off)
        return;
    if (EXCHANGE(session->patching, 1))
        return;
    const struct module_table *table = modules_acquire();
    if (alive) {
        apply_posted_commands(table);
    } else {
        struct module *module;
        for (size_t i = 0; (module = module_table_at(table, i)); i++)
            if (EXCHANGE(module->probes_on, false))
                switch_off_units(module, NULL, plan_count(module->plan, PLAN_UNITS));
        session->probes_are_off = true;
    }
    modules_release();
    STORE(session->patching, 0);
}
