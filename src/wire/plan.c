#include "wire/plan.h"

static bool parts_fit(const struct plan *plan, size_t size)
{
    if (size < sizeof *plan || plan->size > size)
        return false;
    for (enum plan_part part = 0; part < PLAN_PARTS; part++) {
        uint64_t offset = plan->parts[part].offset;
        if (offset % 8 || offset + plan_count(plan, part) * plan_item_bytes(part) > plan->size)
            return false;
    }
    return true;
}

bool plan_is_sound(const struct plan *plan, size_t size)
{
    if (!parts_fit(plan, size))
        return false;
    uint64_t code_size = plan_count(plan, PLAN_CODE);
    bool sound = code_size >= PLAN_SLOTS * sizeof(uint64_t) &&
                 plan->parts[PLAN_CODE].offset % PLAN_CODE_ALIGNMENT == 0;

    const uint32_t *fixups = plan_items(plan, PLAN_FIXUPS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_FIXUPS); i++)
        sound &= fixups[i] + DISPLACEMENT_BYTES <= code_size;

    const struct plan_site *sites = plan_items(plan, PLAN_SITES);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_SITES); i++)
        sound &= sites[i].size <= PATCH_SITE_MAX_BYTES &&
                 (!sites[i].ends_in_displacement || sites[i].size >= DISPLACEMENT_BYTES) &&
                 sites[i].address >= plan->sites_start &&
                 sites[i].size <= excess(plan->sites_end, sites[i].address);

    const struct plan_hook *hooks = plan_items(plan, PLAN_HOOKS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_HOOKS); i++)
        sound &= hooks[i].slot_offset + sizeof(uint64_t) <= code_size &&
                 hooks[i].original_offset < code_size;

    const struct plan_probe *probes = plan_items(plan, PLAN_PROBES);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_PROBES); i++)
        sound &= (uint64_t)probes[i].switch_offset + probes[i].size <= code_size &&
                 probes[i].tag_offset + sizeof(uint32_t) <= probes[i].size;

    const struct plan_unit *units = plan_items(plan, PLAN_UNITS);
    for (uint32_t i = 0; i < plan_count(plan, PLAN_UNITS); i++)
        sound &= (uint64_t)units[i].first_probe + units[i].probe_count <=
                     plan_count(plan, PLAN_PROBES) &&
                 (uint64_t)units[i].first_site + units[i].restorable_sites <=
                     plan_count(plan, PLAN_SITES);
    return sound;
}

const struct plan_place *plan_place_at(const struct plan *plan, uint64_t code_offset)
{
    if (code_offset >= plan_count(plan, PLAN_CODE))
        return NULL;
    const struct plan_place *places = plan_items(plan, PLAN_PLACES);
    uint32_t low = 0, high = plan_count(plan, PLAN_PLACES);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (places[middle].code_offset <= code_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &places[low - 1] : NULL;
}
