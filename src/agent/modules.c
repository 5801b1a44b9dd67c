#include "agent/modules.h"

struct range {
    uint64_t start, end;
    struct module *module;
};

struct module_table {
    size_t bytes, count;
    struct range ranges[];
};

#define READER_PATIENCE_NS (200 * NS_PER_MS)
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
        table_insert(table, &count, (struct range){identity->start, identity->end, module});
        if (has_own_code_range(module)) {
            uint64_t code_end = identity->code_address + plan_count(module->plan, PLAN_CODE);
            table_insert(table, &count, (struct range){identity->code_address, code_end, module});
        }
    }
    return table;
}

bool modules_publish(bool only_permanent)
{
    struct module_table *old = EXCHANGE(published, table_build(only_permanent));
    if (LOAD(agent.session->module_readers)) {
        uint64_t deadline_ns = monotonic_ns() + READER_PATIENCE_NS;
        while (LOAD(agent.session->module_readers)) {
            if (monotonic_ns() > deadline_ns)
                return false;
            SYS(sched_yield);
        }
    }
    if (old)
        sys_unmap(old, old->bytes);
    return true;
}

void modules_announce_inherited(void)
{
    // Another thread may have been changing the list at the fork; the table is always whole.
    const struct module_table *table = modules_acquire();
    size_t count = table ? table->count : 0;
    struct letter letter =
        letter_begin(REQUEST_MODULES_INHERITED, count * sizeof(struct module_identity));
    if (letter.request) {
        for (size_t i = 0; i < count; i++) {
            const struct module_identity *identity = &table->ranges[i].module->identity;
            if (table->ranges[i].start != identity->start)
                continue;
            memcpy(letter.request->text + letter.request->text_size, identity, sizeof *identity);
            letter.request->text_size += sizeof *identity;
        }
        letter_send(&letter, false);
    }
    modules_release();
}
