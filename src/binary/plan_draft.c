#include "binary/plan_draft.h"

#include "bare/cpu_x86_64.h"

#define CODE_ALIGNMENT 16

static void add_to_distance(uint8_t *place, uint64_t amount)
{
    uint32_t distance;
    memcpy(&distance, place, sizeof distance);
    fixed_write(place, distance + amount, sizeof distance);
}

static void shift_site(struct plan_site *site, uint64_t amount)
{
    if (site->ends_in_distance)
        add_to_distance(site->after + site->size - 4, amount);
}

void plan_draft_begin(struct plan_draft *whole)
{
    *whole = (struct plan_draft){0};
    for (int slot = 0; slot < PLAN_SLOTS; slot++)
        buffer_fixed(&whole->code, 0, sizeof(uint64_t));
}

void plan_draft_append(struct plan_draft *whole, const struct plan_draft *part)
{
    buffer_align(&whole->code, CODE_ALIGNMENT);
    uint32_t base = (uint32_t)whole->code.count;
    buffer_append(&whole->code, part->code.items, part->code.count);
    VEC_EACH (fixup, part->fixups) {
        add_to_distance(whole->code.items + base + *fixup, -(uint64_t)base);
        VEC_PUSH(whole->fixups, base + *fixup);
    }
    VEC_EACH (fixup, part->slot_fixups)
        add_to_distance(whole->code.items + base + *fixup, -(uint64_t)base);

    catalogue_append(&whole->catalogue, &part->catalogue, (uint32_t)whole->units.count);
    VEC_EACH (unit, part->units)
        VEC_PUSH(whole->units,
                 {unit->first_probe + (uint32_t)whole->probes.count, unit->probe_count,
                  unit->first_site + (uint32_t)whole->sites.count, unit->restorable_sites});
    VEC_EACH (site, part->sites)
        shift_site(memcpy(VEC_ADD(whole->sites), site, sizeof *site), base);
    VEC_EACH (place, part->places)
        VEC_PUSH(whole->places, {base + place->code_offset, place->stack_bytes, place->in_probe,
                                 place->is_only_copy, place->address});
    VEC_EACH (hook, part->hooks)
        VEC_PUSH(whole->hooks,
                 {hook->address, base + hook->slot_offset, base + hook->original_offset});
    VEC_EACH (probe, part->probes)
        VEC_PUSH(whole->probes, {base + probe->switch_offset, probe->size, probe->tag_distance});
}

struct plan *plan_draft_finish(const struct plan_draft *whole)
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
    struct plan header = {.size = CPU_PAGE_BYTES,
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

void plan_draft_free(struct plan_draft *draft)
{
    buffer_free(&draft->code);
    VEC_FREE(draft->fixups);
    VEC_FREE(draft->slot_fixups);
    VEC_FREE(draft->sites);
    VEC_FREE(draft->places);
    VEC_FREE(draft->hooks);
    VEC_FREE(draft->probes);
    VEC_FREE(draft->units);
    catalogue_free(&draft->catalogue);
}

void plan_move_code(struct plan *plan, uint64_t code_address)
{
    uint64_t shift = code_address - plan->code_address;
    const uint32_t *fixups = plan_items(plan, PLAN_FIXUPS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_FIXUPS); i++)
        add_to_distance((uint8_t *)plan_items(plan, PLAN_CODE) + fixups[i], -shift);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        shift_site((struct plan_site *)plan_items(plan, PLAN_SITES) + i, shift);
    plan->code_address = code_address;
}
