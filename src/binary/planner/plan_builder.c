#include "binary/planner/plan_builder.h"

void plan_builder_begin(struct plan_builder *whole)
{
    *whole = (struct plan_builder){0};
    for (int slot = 0; slot < PLAN_SLOTS; slot++)
        buffer_fixed(&whole->code, 0, sizeof(uint64_t));
}

void plan_builder_append(struct plan_builder *whole, const struct plan_builder *part)
{
    buffer_align(&whole->code, TRAMPOLINE_ALIGNMENT);
    uint32_t base = (uint32_t)whole->code.count;
    buffer_append(&whole->code, part->code.items, part->code.count);
    VEC_EACH (fixup, part->fixups) {
        code_add_to_displacement(whole->code.items + base + *fixup, -(int64_t)base);
        VEC_PUSH(whole->fixups, base + *fixup);
    }
    VEC_EACH (fixup, part->slot_fixups)
        code_add_to_displacement(whole->code.items + base + *fixup, -(int64_t)base);

    probe_table_append(&whole->probe_table, &part->probe_table, (uint32_t)whole->units.count);
    VEC_EACH (unit, part->units)
        VEC_PUSH(whole->units, {.first_probe = unit->first_probe + (uint32_t)whole->probes.count,
                                .probe_count = unit->probe_count,
                                .first_site = unit->first_site + (uint32_t)whole->sites.count,
                                .restorable_sites = unit->restorable_sites});
    VEC_EACH (site, part->sites)
        plan_site_shift(memcpy(VEC_ADD(whole->sites), site, sizeof *site), base);
    VEC_EACH (place, part->places)
        VEC_PUSH(whole->places, {.code_offset = base + place->code_offset,
                                 .stack_bytes = place->stack_bytes,
                                 .in_probe = place->in_probe,
                                 .is_only_copy = place->is_only_copy,
                                 .address = place->address});
    VEC_EACH (hook, part->hooks)
        VEC_PUSH(whole->hooks, {.address = hook->address,
                                .slot_offset = base + hook->slot_offset,
                                .original_offset = base + hook->original_offset});
    VEC_EACH (probe, part->probes)
        VEC_PUSH(whole->probes, {.switch_offset = base + probe->switch_offset,
                                 .size = probe->size,
                                 .tag_offset = probe->tag_offset});
}

struct plan *plan_builder_finish(const struct plan_builder *whole)
{
#define PART(vec)                \
    {                            \
        (vec).items, (vec).count \
    }
    const struct {
        const void *items;
        size_t count;
    } parts[PLAN_PARTS] = {
        [PLAN_CODE] = PART(whole->code),   [PLAN_FIXUPS] = PART(whole->fixups),
        [PLAN_SITES] = PART(whole->sites), [PLAN_PLACES] = PART(whole->places),
        [PLAN_HOOKS] = PART(whole->hooks), [PLAN_PROBES] = PART(whole->probes),
        [PLAN_UNITS] = PART(whole->units),
    };
    struct plan header = {.size = PLAN_CODE_ALIGNMENT,
                          .sites_start = whole->sites.count ? UINT64_MAX : 0};
    for (enum plan_part part = 0; part < PLAN_PARTS; part++) {
        header.parts[part].offset = (uint32_t)header.size;
        header.parts[part].count = (uint32_t)parts[part].count;
        header.size += ALIGN_UP(parts[part].count * plan_item_bytes(part), 8);
    }
    VEC_EACH (site, whole->sites) {
        header.sites_start = MIN(header.sites_start, site->address);
        header.sites_end = MAX(header.sites_end, site->address + site->size);
    }
    struct plan *plan = alloc_zeroed(header.size, 1);
    *plan = header;
    for (enum plan_part part = 0; part < PLAN_PARTS; part++)
        if (parts[part].count)
            memcpy((void *)plan_items(plan, part), parts[part].items,
                   parts[part].count * plan_item_bytes(part));
    return plan;
}

void plan_builder_free(struct plan_builder *builder)
{
    buffer_free(&builder->code);
    VEC_FREE(builder->fixups);
    VEC_FREE(builder->slot_fixups);
    VEC_FREE(builder->sites);
    VEC_FREE(builder->places);
    VEC_FREE(builder->hooks);
    VEC_FREE(builder->probes);
    VEC_FREE(builder->units);
    probe_table_free(&builder->probe_table);
}

void plan_move_code(struct plan *plan, uint64_t code_address)
{
    int64_t shift = (int64_t)(code_address - plan->code_address);
    const uint32_t *fixups = plan_items(plan, PLAN_FIXUPS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_FIXUPS); i++)
        code_add_to_displacement((uint8_t *)plan_items(plan, PLAN_CODE) + fixups[i], -shift);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        plan_site_shift((struct plan_site *)plan_items(plan, PLAN_SITES) + i, shift);
    plan->code_address = code_address;
}
