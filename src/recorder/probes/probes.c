#include "recorder/probes/probes.h"

#include "arch/binary/decode.h"
#include "binary/symbols/names.h"
#include "recorder/symbols/symbolizer.h"

// A probe pushes its tag as a signed 32-bit number, which must not be negative.
#define MAX_PROBES (UINT32_C(1) << (31 - RECORD_KIND_BITS))

struct probes *probes_new(struct sink *out, struct module_table *modules)
{
    struct probes *probes = NEW(struct probes);
    *probes = (struct probes){.out = out, .modules = modules};
    return probes;
}

void probes_register(struct probes *probes, struct module_file *file)
{
    const struct probe_table *probe_table = &file->plan.probe_table;
    if (!probe_table->probes.count ||
        probes->entries.count + probe_table->probes.count >= MAX_PROBES)
        return;
    if (!probes->entries.count) // 0 means that a module has none
        VEC_PUSH(probes->entries, {.role = PROBE_ROLES, .resolved = true});
    file->first_probe = (uint32_t)probes->entries.count;
    const struct probed_file probed = {.first_probe = file->first_probe,
                                       .first_unit = probes->unit_count,
                                       .first_count = (uint32_t)probes->counts.count,
                                       .file = file};
    probes->unit_count += plan_count(file->plan.plan, PLAN_UNITS);
    if (probe_table->lines.count)
        VEC_REACH(probes->counts, probed.first_count + probe_table->scopes.count - 1);
    VEC_EACH (meaning, probe_table->probes) {
        uint32_t unit = MIN(probed.first_unit + probe_table->scopes.items[meaning->scope].unit,
                            probes->unit_count);
        bool counts = meaning->role == PROBE_COUNT;
        VEC_PUSH(
            probes->entries,
            {.scope = probed.first_count + meaning->scope,
             .callee = 0,
             .unit = unit,
             .sp_offset = meaning->sp_offset,
             .role = counts && !probe_table->lines.count ? PROBE_ROLES : (uint8_t)meaning->role,
             .resolved = counts});
    }
    for (uint32_t i = 0; i < probe_table->scopes.count; i++) {
        const struct probe_scope *scope = &probe_table->scopes.items[i];
        for (uint32_t extent = 0; scope->kind == SCOPE_FUNCTION && extent < scope->extent_count;
             extent++)
            map_put(&file->scopes_by_extent,
                    probe_table->extents.items[scope->first_extent + extent].start, i + 1);
    }
    VEC_PUSH(probes->files, probed);
}

static struct probed_file *probed_file_of(const struct probes *probes, uint32_t probe)
{
    return &probes->files.items[VEC_RANK(probes->files, first_probe, probe) - 1];
}

struct module_file *probes_file_of_unit(const struct probes *probes, uint32_t unit)
{
    return probes->files.items[VEC_RANK(probes->files, first_unit, unit) - 1].file;
}

uint32_t probes_function(struct probes *probes, struct module_file *file, uint32_t index)
{
    const struct probe_table *probe_table = &file->plan.probe_table;
    const struct probe_scope *scope = &probe_table->scopes.items[index];
    bool is_loop = scope->kind == SCOPE_LOOP;
    const char *symbol = probe_table_text(probe_table, scope->name);
    SCOPED_MEMORY char *name = is_loop ? text_copy(symbol) : name_readable(symbol);
    uint32_t known = function_count(probes->out->catalog);
    uint32_t function =
        catalog_function_at(probes->out->catalog, name, module_file_item(probes->modules, file),
                            is_loop ? FUNCTION_LOOP : FUNCTION_CODE, is_loop ? 0 : scope->address);
    if (function >= known && !is_loop)
        symbolizer_request(file, (struct lookup){.address = scope->address, .function = function});

    return function;
}

static uint32_t name_string(struct sink *out, const char *symbol)
{
    SCOPED_MEMORY char *name = name_readable(symbol);
    return catalog_string(out->catalog, name);
}

void probe_resolve(struct probes *probes, uint32_t probe)
{
    struct module_file *file = probed_file_of(probes, probe)->file;
    const struct probe_meaning *meaning =
        &file->plan.probe_table.probes.items[probe - file->first_probe];
    struct probe_entry *entry = &probes->entries.items[probe];
    entry->scope = probes_function(probes, file, meaning->scope);
    entry->callee =
        name_string(probes->out, probe_table_text(&file->plan.probe_table, meaning->callee));
    entry->resolved = true;
}

// The name of the probed function that begins at the address, or 0.
static uint32_t name_at(struct probes *probes, const struct mapping *mapping, uint64_t address)
{
    const struct module_file *file = mapping ? mapping->file : NULL;
    uint64_t index = file && file->planned
                         ? map_get(&file->scopes_by_extent, address - mapping->unwind.bias)
                         : 0;
    if (!index)
        return 0;
    uint64_t key = key_pair(file->number, index), name = map_get(&probes->jump_targets, key);
    if (!name &&
        (name = name_string(probes->out,
                            probe_table_text(&file->plan.probe_table,
                                             file->plan.probe_table.scopes.items[index - 1].name))))
        map_put(&probes->jump_targets, key, name);
    return (uint32_t)name;
}

bool probe_follow_jump(struct probes *probes, struct process *process, uint32_t probe,
                       uint64_t target, struct event *event)
{
    const struct module_file *file = probed_file_of(probes, probe)->file;
    const struct probe_table *probe_table = &file->plan.probe_table;
    const struct probe_scope *scope =
        &probe_table->scopes.items[probe_table->probes.items[probe - file->first_probe].scope];
    const struct mapping *mapping = mapping_around(process, target);
    // A jump to the function's own entry passes its probe there, so it is a call like any other.
    uint64_t address = mapping && mapping->file == file ? target - mapping->unwind.bias : 0;
    if (probes->entries.items[probe].role != PROBE_JUMP ||
        (address != scope->address && probe_table_scope_holds(probe_table, scope, address)))
        return false;
    if (!probes->entries.items[probe].resolved)
        probe_resolve(probes, probe);
    event->id = probes->entries.items[probe].scope;
    struct instruction landing;
    if (address && instruction_decode(elf_bytes_at(&file->image, address), address, &landing) &&
        landing.flow == FLOW_RETURN && !name_at(probes, mapping, target))
        event->kind = EVENT_EXIT;
    event->detail = name_at(probes, mapping, target);
    return true;
}

void probes_list_coverage(struct probes *probes, struct module_file *file)
{
    const struct probe_table *probe_table = &file->plan.probe_table;
    struct catalog *catalog = probes->out->catalog;
    if (!probe_table->lines.count || !file->first_probe)
        return;
    probed_file_of(probes, file->first_probe)->first_coverage_item = coverage_count(catalog);
    uint32_t function = 0, scope_of_function = UINT32_MAX;
    VEC_EACH (line, probe_table->lines) {
        const struct probe_scope *scope = &probe_table->scopes.items[line->scope];
        if (scope->function != scope_of_function)
            function = probes_function(probes, file, scope_of_function = scope->function);
        uint32_t path = catalog_string(catalog, probe_table_text(probe_table, line->file));
        coverage_add(catalog, (struct coverage_item){.function = function,
                                                     .file = path,
                                                     .line = line->line,
                                                     .address = scope->address,
                                                     .is_entry = scope->kind == SCOPE_FUNCTION});
    }
}

void probes_store_counts(struct probes *probes)
{
    if (!EXCHANGE(probes->counts_changed, false))
        return;
    VEC_EACH (probed, probes->files) {
        const struct module_file *file = probed->file;
        for (size_t i = 0; probed->first_coverage_item && i < file->plan.probe_table.lines.count;
             i++) {
            uint64_t count =
                probes->counts
                    .items[probed->first_count + file->plan.probe_table.lines.items[i].scope];
            if (coverage_at(probes->out->catalog, probed->first_coverage_item + i)->count != count)
                coverage_edit(probes->out->catalog, probed->first_coverage_item + i)->count = count;
        }
    }
}

void probes_free(struct probes *probes)
{
    VEC_FREE(probes->entries);
    VEC_FREE(probes->files);
    VEC_FREE(probes->counts);
    map_free(&probes->jump_targets);
    free(probes);
}
