#include "recorder/probes.h"

#include "binary/decode.h"
#include "binary/names.h"
#include "recorder/module_files.h"
#include "recorder/requests.h"

#define MAX_PROBES (UINT32_C(1) << (31 - RECORD_KIND_BITS))

void probes_register(struct recorder *recorder, struct module_file *file)
{
    const struct catalogue *catalogue = &file->plan.catalogue;
    if (!catalogue->probes.count || recorder->probes.count + catalogue->probes.count >= MAX_PROBES)
        return;
    if (!recorder->probes.count) // 0 means that a module has none
        VEC_PUSH(recorder->probes, {.role = PROBE_ROLES, .resolved = true});
    file->first_probe = (uint32_t)recorder->probes.count;
    file->first_unit = recorder->unit_count;
    file->first_count = (uint32_t)recorder->counts.count;
    recorder->unit_count += plan_count(file->plan.plan, PLAN_UNITS);
    if (catalogue->lines.count)
        VEC_REACH(recorder->counts, file->first_count + catalogue->subjects.count - 1);
    VEC_EACH (meaning, catalogue->probes) {
        uint32_t unit = MIN(file->first_unit + catalogue->subjects.items[meaning->subject].unit,
                            recorder->unit_count);
        bool counts = meaning->role == PROBE_COUNT;
        VEC_PUSH(recorder->probes,
                 {file->first_count + meaning->subject, 0, unit, meaning->sp_offset,
                  counts && !catalogue->lines.count ? PROBE_ROLES : (uint8_t)meaning->role,
                  counts});
    }
    for (uint32_t i = 0; i < catalogue->subjects.count; i++) {
        const struct subject *subject = &catalogue->subjects.items[i];
        for (uint32_t span = 0; subject->kind == SUBJECT_FUNCTION && span < subject->span_count;
             span++)
            map_put(&file->subjects_by_span,
                    catalogue->spans.items[subject->first_span + span].start, i + 1);
    }
    VEC_PUSH(recorder->probed_files, {file->first_probe, file->first_unit, file});
}

static struct module_file *file_of_probe(const struct recorder *recorder, uint32_t probe)
{
    return recorder->probed_files.items[VEC_RANK(recorder->probed_files, first_probe, probe) - 1]
        .file;
}

struct module_file *probes_file_of_unit(const struct recorder *recorder, uint32_t unit)
{
    return recorder->probed_files.items[VEC_RANK(recorder->probed_files, first_unit, unit) - 1]
        .file;
}

uint32_t probes_function(struct recorder *recorder, struct module_file *file, uint32_t index)
{
    const struct catalogue *catalogue = &file->plan.catalogue;
    const struct subject *subject = &catalogue->subjects.items[index];
    bool is_loop = subject->kind == SUBJECT_LOOP;
    const char *symbol = catalogue_text(catalogue, subject->name);
    SCOPED_MEMORY char *name = is_loop ? text_copy(symbol) : name_readable(symbol);
    uint32_t known = function_count(recorder->catalog);
    uint32_t function = catalog_function(recorder->catalog, name, module_file_item(recorder, file),
                                         is_loop ? FUNCTION_LOOP : FUNCTION_CODE);
    if (function >= known && !is_loop && !catalogue->lines.count)
        VEC_PUSH(file->lookups, {subject->address, 0, function});

    return function;
}

static uint32_t name_string(struct recorder *recorder, const char *symbol)
{
    SCOPED_MEMORY char *name = name_readable(symbol);
    return catalog_string(recorder->catalog, name);
}

void probe_resolve(struct recorder *recorder, uint32_t probe)
{
    struct module_file *file = file_of_probe(recorder, probe);
    const struct probe_meaning *meaning =
        &file->plan.catalogue.probes.items[probe - file->first_probe];
    struct probe_entry *entry = &recorder->probes.items[probe];
    entry->subject = probes_function(recorder, file, meaning->subject);
    entry->callee = name_string(recorder, catalogue_text(&file->plan.catalogue, meaning->callee));
    entry->resolved = true;
}

// 0 unless a probed function begins there.
static uint32_t name_at(struct recorder *recorder, const struct mapping *mapping, uint64_t address)
{
    const struct module_file *file = mapping ? mapping->file : NULL;
    uint64_t index = file && file->planned
                         ? map_get(&file->subjects_by_span, address - mapping->unwind.bias)
                         : 0;
    if (!index)
        return 0;
    uint64_t key = key_pair(file->number, index), name = map_get(&recorder->jump_targets, key);
    if (!name &&
        (name = name_string(recorder,
                            catalogue_text(&file->plan.catalogue,
                                           file->plan.catalogue.subjects.items[index - 1].name))))
        map_put(&recorder->jump_targets, key, name);
    return (uint32_t)name;
}

bool probe_follow_jump(struct recorder *recorder, struct process *process, uint32_t probe,
                       uint64_t target, struct event *event)
{
    const struct module_file *file = file_of_probe(recorder, probe);
    const struct catalogue *catalogue = &file->plan.catalogue;
    const struct subject *subject =
        &catalogue->subjects.items[catalogue->probes.items[probe - file->first_probe].subject];
    const struct mapping *mapping = mapping_around(process, target);
    // A jump to the function's own entry passes its probe there, so it is a call like any other.
    uint64_t address = mapping && mapping->file == file ? target - mapping->unwind.bias : 0;
    if (recorder->probes.items[probe].role != PROBE_JUMP ||
        (address != subject->address && catalogue_subject_holds(catalogue, subject, address)))
        return false;
    if (!recorder->probes.items[probe].resolved)
        probe_resolve(recorder, probe);
    event->id = recorder->probes.items[probe].subject;
    struct instruction landing;
    if (address && instruction_decode(elf_bytes_at(&file->image, address), address, &landing) &&
        landing.flow == FLOW_RETURN && !name_at(recorder, mapping, target))
        event->kind = EVENT_EXIT;
    event->detail = name_at(recorder, mapping, target);
    return true;
}

void probes_list_coverage(struct recorder *recorder, struct module_file *file)
{
    const struct catalogue *catalogue = &file->plan.catalogue;
    struct catalog *catalog = recorder->catalog;
    if (!catalogue->lines.count || !file->first_probe)
        return;
    file->first_coverage_item = coverage_count(catalog);
    uint32_t function = 0, subject_of_function = UINT32_MAX;
    VEC_EACH (line, catalogue->lines) {
        const struct subject *subject = &catalogue->subjects.items[line->subject];
        if (subject->function != subject_of_function)
            function = probes_function(recorder, file, subject_of_function = subject->function);
        uint32_t path = catalog_string(catalog, catalogue_text(catalogue, line->file));
        coverage_add(catalog, (struct coverage_item){function, path, line->line, subject->address,
                                                     subject->kind == SUBJECT_FUNCTION});
    }
}

void probes_store_counts(struct recorder *recorder)
{
    if (!EXCHANGE(recorder->counts_changed, false))
        return;
    VEC_EACH (probed, recorder->probed_files) {
        const struct module_file *file = probed->file;
        for (size_t i = 0; file->first_coverage_item && i < file->plan.catalogue.lines.count; i++) {
            uint64_t count =
                recorder->counts
                    .items[file->first_count + file->plan.catalogue.lines.items[i].subject];
            if (coverage_at(recorder->catalog, file->first_coverage_item + i)->count != count)
                coverage_edit(recorder->catalog, file->first_coverage_item + i)->count = count;
        }
    }
}
