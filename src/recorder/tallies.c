#include "recorder/tallies.h"

#include <inttypes.h>

#include "binary/names.h"
#include "recorder/drain.h"
#include "recorder/file_totals.h"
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
    [TALLY_IO_SITE] = {USE_STRING, BIT(SITE_TIME)},
    [TALLY_FILE] = {USE_STRING,
                    BIT(FILE_READ_TIME) | BIT(FILE_WRITE_TIME) | BIT(FILE_METADATA_TIME)},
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

static uint32_t tally_define(struct recorder *recorder, struct process *process,
                             struct tally_key key, const uint64_t *addresses)
{
    struct tally_item item = {process_track(recorder, process), key.kind, .number = key.subject};
    enum name_use use = kinds[key.kind].name_use;
    *(use == USE_STRING ? &item.name : &item.function) = name_id(recorder, process, key.name, use);
    item.stack = stack_intern(recorder, process, addresses, key.frame_count, STACK_OF_CALL);
    if (key.kind == TALLY_LOCK)
        item.subject = address_string(recorder, process, key.subject);
    return tally_add(recorder->catalog, item);
}

static uint32_t tally_take(struct recorder *recorder, struct process *process, arena_ref ref,
                           bool is_dequeued);

static void take_file(struct recorder *recorder, struct process *process, arena_ref ref,
                      arena_ref name, uint64_t *values)
{
    for (unsigned slot = FILE_SITES; slot < FILE_SITE_TIMES; slot++) {
        uint64_t site = map_get(&process->space.tallies, (arena_ref)values[slot]);
        site = site ? site : tally_take(recorder, process, (arena_ref)values[slot], false);
        values[slot] = tally_at(recorder->catalog, site)->stack;
    }
    uint32_t id = (uint32_t)map_get(&process->space.files, ref);
    id = file_totals_store(recorder, process, id,
                           id ? 0 : name_id(recorder, process, name, USE_STRING), values);
    if (id)
        map_put(&process->space.files, ref, id);
}

// Gives its item, unless it is a file's. One that is only looked at stays in the queue.
static uint32_t tally_take(struct recorder *recorder, struct process *process, arena_ref ref,
                           bool is_dequeued)
{
    struct wire_tally *shared = arena_at(&process->space.arena, ref, sizeof *shared);
    struct tally_key key = shared ? shared->key : (struct tally_key){.kind = TALLY_KINDS};
    bool is_sound = key.kind < TALLY_KINDS && shared->self == ref &&
                    arena_at(&process->space.arena, ref, tally_bytes(key));
    if (!is_sound && is_dequeued)
        drain_count_damage(recorder, process);
    if (!is_sound || process->space.is_damaged || (key.kind == TALLY_FILE && !is_dequeued))
        return 0;
    if (is_dequeued)
        (void)EXCHANGE(shared->queued, 0);
    uint64_t values[FILE_VALUES] = {0}, slope = timebase_mean_slope(&recorder->time);
    for (unsigned i = 0; i < (key.kind == TALLY_FILE ? FILE_VALUES : TALLY_VALUES); i++) {
        values[i] = LOAD(shared->values[i]);
        values[i] = kinds[key.kind].times & BIT(i) ? ticks_scaled(values[i], slope) : values[i];
    }
    if (key.kind == TALLY_FILE) {
        take_file(recorder, process, ref, key.name, values);
        return 0;
    }
    uint32_t id = (uint32_t)map_get(&process->space.tallies, ref);
    if (!id)
        map_put(&process->space.tallies, ref,
                id = tally_define(recorder, process, key, shared->values + TALLY_VALUES));
    if (memcmp(values, tally_at(recorder->catalog, id)->values, TALLY_VALUES * sizeof *values) != 0)
        memcpy(tally_edit(recorder->catalog, id)->values, values, TALLY_VALUES * sizeof *values);
    return id;
}

void tallies_take(struct recorder *recorder, struct process *process)
{
    if (!process_has_agent(process))
        return;
    id_vec refs = {0};
    drain_stack(&process->space.arena, &arena_header(&process->space.arena)->tallies, &refs);
    VEC_EACH (ref, refs)
        tally_take(recorder, process, *ref, true);
    VEC_FREE(refs);
}

void tallies_take_last(struct recorder *recorder, struct process *process)
{
    tallies_take(recorder, process);
    id_vec refs = {0};
    const struct map *known[] = {&process->space.tallies, &process->space.files};
    for (size_t m = 0; m < COUNT_OF(known); m++)
        for (size_t i = 0; i < known[m]->capacity; i++)
            if (known[m]->entries[i].value)
                VEC_PUSH(refs, (arena_ref)known[m]->entries[i].key);
    VEC_EACH (ref, refs)
        tally_take(recorder, process, *ref, true);
    VEC_FREE(refs);
}
