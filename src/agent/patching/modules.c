#include "agent/patching/modules.h"

#include "bare/page.h"

struct range {
    uint64_t start, end;
    struct module *module;
};

struct module_table {
    size_t bytes, count;
    struct range ranges[];
};

// A reader takes microseconds. One that takes longer is stopped, and the old table is leaked.
#define READER_TIMEOUT_NS (200 * NS_PER_MS)
#define SLAB_BYTES (16 * KIB)

struct module *modules_first;
static struct module **list_end = &modules_first;
static struct module *spare_modules;
static struct module_table *published;

const struct module_table *modules_acquire(void)
{
    FETCH_ADD(agent.session->module_readers, 1);
    return LOAD(published);
}

void modules_release(void)
{
    FETCH_ADD(agent.session->module_readers, -1u);
}

struct module *module_table_find(const struct module_table *table, uint64_t address)
{
    size_t low = 0, high = table ? table->count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (address < table->ranges[middle].start)
            high = middle;
        else if (address >= table->ranges[middle].end)
            low = middle + 1;
        else
            return table->ranges[middle].module;
    }
    return NULL;
}

struct module *module_table_at(const struct module_table *table, size_t index)
{
    return table && index < table->count ? table->ranges[index].module : NULL;
}

struct module *module_add(void)
{
    if (!spare_modules) {
        struct module *slab = sys_map(SLAB_BYTES);
        if (!slab)
            return NULL;
        for (size_t i = 0; i + 1 < SLAB_BYTES / sizeof *slab; i++)
            slab[i].next = &slab[i + 1];
        spare_modules = slab;
    }
    struct module *module = spare_modules;
    spare_modules = module->next;
    *module = (struct module){.seen = true};
    *list_end = module;
    list_end = &module->next;
    return module;
}

void module_remove(struct module *module)
{
    struct module **link = &modules_first;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    if (list_end == &module->next)
        list_end = link;
    module->next = spare_modules;
    spare_modules = module;
}

void module_return_answer(arena_ref ref, unsigned size_class)
{
    struct arena_view *arena = &agent.session->arena;
    uint64_t size = arena_class_bytes(size_class);
    // Freeing pages takes long, and the smaller sizes are soon used again as blocks.
    if (size_class >= BLOCK_LARGEST_CLASS)
        SYS(madvise, (char *)arena_at(arena, ref, size) + page_size_bytes(),
            size - page_size_bytes(), MADV_REMOVE);
    arena_give(arena, ref, size_class);
}

void module_receive_rules(struct module *module, arena_ref ref)
{
    struct arena_view *arena = &agent.session->arena;
    const struct arena_node *node = arena_at(arena, ref, sizeof *node + sizeof(struct rule_table));
    unsigned size_class = node ? node->size_class : ARENA_CLASSES;
    uint64_t node_bytes = size_class < ARENA_CLASSES ? arena_class_bytes(size_class) : 0;
    if (!node || !node_bytes || !arena_at(arena, ref, node_bytes))
        return;
    // The table is copied, since a forked child has another arena.
    const struct rule_table *shared = (const struct rule_table *)(node + 1);
    uint64_t size = MIN(shared->size, node_bytes - sizeof *node);
    struct rule_table *copy = module->unwind.extra_rules ? NULL : sys_map(size);
    if (copy) {
        memcpy(copy, shared, size);
        copy->size = size;
        STORE(module->unwind.extra_rules, copy);
    }
    module_return_answer(ref, size_class);
}

void module_release_rules(struct module *module)
{
    const struct rule_table *rules = EXCHANGE(module->unwind.extra_rules, NULL);
    if (rules)
        sys_unmap(rules, rules->size);
}

// Libraries are mapped downwards, so filling the table from its end makes this nearly linear.
static void table_insert(struct module_table *table, size_t *first, struct range range)
{
    size_t at = --*first;
    for (; at + 1 < table->count && table->ranges[at + 1].start < range.start; at++)
        table->ranges[at] = table->ranges[at + 1];
    table->ranges[at] = range;
}

static bool is_shown(const struct module *module, bool only_permanent)
{
    return module->seen && (module->permanent || !only_permanent);
}

static bool has_own_code_range(const struct module *module)
{
    return module->plan && !(module->identity.flags & MODULE_REWRITTEN);
}

static struct module_table *table_build(bool only_permanent)
{
    size_t count = 0;
    for (const struct module *module = modules_first; module; module = module->next)
        count += is_shown(module, only_permanent) ? 1 + has_own_code_range(module) : 0;
    size_t bytes = sizeof(struct module_table) + count * sizeof(struct range);
    struct module_table *table = sys_map(bytes);
    if (!table)
        return NULL;
    table->bytes = bytes;
    table->count = count;

    for (struct module *module = modules_first; module; module = module->next) {
        if (!is_shown(module, only_permanent))
            continue;
        const struct module_identity *identity = &module->identity;
        table_insert(
            table, &count,
            (struct range){.start = identity->start, .end = identity->end, .module = module});
        if (has_own_code_range(module)) {
            uint64_t code_end = identity->code_address + plan_count(module->plan, PLAN_CODE);
            table_insert(
                table, &count,
                (struct range){.start = identity->code_address, .end = code_end, .module = module});
        }
    }
    return table;
}

bool modules_await_readers(void)
{
    // It is also a barrier: what the caller has stored is seen by each reader that is not counted.
    if (FETCH_ADD(agent.session->module_readers, 0)) {
        uint64_t deadline_ns = monotonic_ns() + READER_TIMEOUT_NS;
        while (LOAD(agent.session->module_readers)) {
            if (monotonic_ns() > deadline_ns)
                return false;
            SYS(sched_yield);
        }
    }
    return true;
}

bool modules_publish(bool only_permanent)
{
    struct module_table *old = EXCHANGE(published, table_build(only_permanent));
    if (!modules_await_readers())
        return false;
    if (old)
        sys_unmap(old, old->bytes);
    return true;
}

void modules_announce_inherited(void)
{
    // Another thread may have been changing the list at the fork; the table is always whole.
    const struct module_table *table = modules_acquire();
    size_t count = table ? table->count : 0;
    struct pending_request pending =
        request_begin(REQUEST_MODULES_INHERITED, count * sizeof(struct module_identity));
    if (pending.request) {
        for (size_t i = 0; i < count; i++) {
            const struct module_identity *identity = &table->ranges[i].module->identity;
            if (table->ranges[i].start != identity->start)
                continue;
            memcpy(pending.request->text + pending.request->text_size, identity, sizeof *identity);
            pending.request->text_size += sizeof *identity;
        }
        request_send(&pending, false);
    }
    modules_release();
}
