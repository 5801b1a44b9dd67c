#include "recorder/tallies.h"

#include <inttypes.h>

#include "binary/names.h"
#include "recorder/drain.h"
#include "recorder/processes.h"
#include "recorder/requests.h"
#include "recorder/stacks.h"
#include "recorder/wire_names.h"

#define BIT(index) (1u << (index))

static const struct {
    enum name_use name_use;
    unsigned times; // a bit for each value that is one
} kinds[TALLY_KINDS] = {
    [TALLY_CALLS] = {USE_REGION, BIT(CALLS_TIME)},
    [TALLY_LOCK] = {USE_STRING, BIT(LOCK_WAIT_TIME) | BIT(LOCK_HOLD_TIME) | BIT(LOCK_CAUSED_TIME)},
    [TALLY_HEAP] = {USE_STRING, 0},
    [TALLY_REGION] = {USE_REGION, BIT(REGION_WORK_TIME) | BIT(REGION_TIME) | BIT(REGION_TEAM_TIME)},
};

// A variable's name if it is one, or lies in one.
static uint32_t address_string(struct recorder *recorder, struct process *process, uint64_t address)
{
    uint32_t string = (uint32_t)map_get(&process->space.variables, address);
    if (string)
        return string;
    const struct mapping *mapping = mapping_around(process, address);
    SCOPED_MEMORY char *text = mapping
                                   ? name_of_variable(&mapping->file->image, mapping->file->name,
                                                      address - mapping->unwind.bias)
                                   : text_format("0x%" PRIx64, address);
    map_put(&process->space.variables, address, string = catalog_string(recorder->catalog, text));
    return string;
}

static uint32_t tally_define(struct recorder *recorder, struct process *process, arena_ref ref,
                             const struct wire_tally *shared)
{
    struct tally_key key = shared->key;
    if (key.kind >= TALLY_KINDS ||
        !arena_at(&process->space.arena, ref, sizeof *shared + key.frame_count * sizeof(uint64_t)))
        return 0;
    struct tally_item item = {process_track(recorder, process), key.kind, .number = key.subject};
    enum name_use use = kinds[key.kind].name_use;
    *(use == USE_STRING ? &item.name : &item.function) = name_id(recorder, process, key.name, use);
    item.stack = stack_intern(recorder, process, shared->addresses, key.frame_count, STACK_OF_CALL);
    if (key.kind == TALLY_LOCK)
        item.subject = address_string(recorder, process, key.subject);
    uint32_t id = tally_add(recorder->catalog, item);
    map_put(&process->space.tallies, ref, id);
    return id;
}

static void tally_take(struct recorder *recorder, struct process *process, arena_ref ref)
{
    struct wire_tally *shared = arena_at(&process->space.arena, ref, sizeof *shared);
    uint64_t id = map_get(&process->space.tallies, ref);
    if (!shared || shared->self != ref ||
        !(id || (id = tally_define(recorder, process, ref, shared))))
        return;
    (void)EXCHANGE(shared->queued, 0);
    unsigned times = kinds[tally_at(recorder->catalog, id)->kind].times;
    for (unsigned i = 0; i < TALLY_VALUES; i++) {
        uint64_t value = LOAD(shared->values[i]);
        value = times & BIT(i) ? ticks_scaled(value, timebase_mean_slope(&recorder->time)) : value;
        if (value != tally_at(recorder->catalog, id)->values[i])
            tally_edit(recorder->catalog, id)->values[i] = value;
    }
}

void tallies_take(struct recorder *recorder, struct process *process)
{
    if (!process_has_agent(process))
        return;
    id_vec refs = {0};
    drain_stack(&process->space.arena, &arena_header(&process->space.arena)->tallies, &refs);
    VEC_EACH (ref, refs)
        tally_take(recorder, process, *ref);
    VEC_FREE(refs);
}

void tallies_take_last(struct recorder *recorder, struct process *process)
{
    tallies_take(recorder, process);
    const struct map *known = &process->space.tallies;
    for (size_t i = 0; i < known->capacity; i++)
        if (known->entries[i].value)
            tally_take(recorder, process, (arena_ref)known->entries[i].key);
}
