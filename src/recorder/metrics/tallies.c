#include "recorder/metrics/tallies.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bare/bounds.h"
#include "binary/symbols/names.h"
#include "recorder/metrics/file_totals.h"
#include "recorder/metrics/shared_rows.h"
#include "recorder/process/procfs.h"
#include "recorder/process/shared_lists.h"
#include "recorder/symbols/module_files.h"
#include "recorder/symbols/stacks.h"
#include "recorder/symbols/wire_names.h"

#define BIT(index) (1u << (index))
// The faults of a single sample's period bring in more, if their pages are all new.
#define LEAST_PEAK_RISE_BYTES (256 * KIB)

static const struct {
    enum name_use name_use;
    unsigned times; // a bit for each value that is a time
} kinds[TALLY_KINDS] = {
    [TALLY_CALLS] = {USE_REGION, BIT(CALLS_TIME)},
    [TALLY_LOCK] = {USE_STRING, BIT(LOCK_WAIT_TIME) | BIT(LOCK_HOLD_TIME) | BIT(LOCK_CAUSED_TIME)},
    [TALLY_HEAP] = {USE_STRING, 0},
    [TALLY_DEVICE_MEMORY] = {USE_STRING, 0},
    [TALLY_UNIFIED] = {USE_STRING, 0},
    [TALLY_REGION] = {USE_REGION, BIT(REGION_WORK_TIME) | BIT(REGION_TIME) | BIT(REGION_TEAM_TIME) |
                                      BIT(REGION_NESTED_TIME)},
    [TALLY_UCX] = {USE_REGION, BIT(UCX_TIME) | BIT(UCX_IDLE_TIME)},
    [TALLY_UCX_PEER] = {USE_STRING, 0},
    [TALLY_IO_SITE] = {USE_STRING, BIT(SITE_TIME)},
    [TALLY_FILE] = {USE_STRING,
                    BIT(FILE_READ_TIME) | BIT(FILE_WRITE_TIME) | BIT(FILE_METADATA_TIME)},
};

struct image_tallies {
    struct map items, files; // of the catalog, by place in the arena
    struct map stacks;       // likewise, each plus one
    struct map variables;    // names, by address
    struct added_values added;
    id_vec of_memory;
    struct map faults; // items, by thread and stack
    VEC(struct new_fault {
        uint32_t id;
        uint64_t ns;
    })
    new_faults;             // since the last reading
    uint64_t peak_bytes[2]; // of the process, at that reading and the one before
};

struct tallies {
    struct sink *out;
    struct processes *processes;
    struct wire_names *names;
    struct stacks *stacks;
    struct file_totals *files;
    struct map shared_rows; // tallies and files of shared tracks, by a hash of what they are of
    struct buffer scratch;
};

struct tallies *tallies_new(struct sink *out, struct processes *processes, struct wire_names *names,
                            struct stacks *stacks, struct file_totals *files)
{
    struct tallies *tallies = NEW(struct tallies);
    *tallies = (struct tallies){
        .out = out, .processes = processes, .names = names, .stacks = stacks, .files = files};
    return tallies;
}

// The name of the variable that the address lies in, or else the address as text.
static uint32_t address_string(struct sink *out, struct process *process, uint64_t address)
{
    uint32_t string = (uint32_t)map_get(&process->space.tallies->variables, address);
    if (string)
        return string;
    const struct mapping *mapping = mapping_around(process, address);
    SCOPED_MEMORY char *text = mapping
                                   ? name_of_variable(&mapping->file->image, mapping->file->name,
                                                      address - mapping->unwind.bias)
                                   : text_format("0x%" PRIx64, address);
    map_put(&process->space.tallies->variables, address,
            string = catalog_string(out->catalog, text));
    return string;
}

static uint32_t tally_define(struct tallies *tallies, struct process *process, struct tally_key key,
                             const uint64_t *addresses)
{
    struct tally_item item = {
        .track = process_track(tallies->out, process), .kind = key.kind, .number = key.subject};
    enum name_use use = kinds[key.kind].name_use;
    *(use == USE_STRING ? &item.name : &item.function) =
        name_id(tallies->names, process, key.name, use);
    item.stack = stack_intern(tallies->stacks, process, addresses, key.frame_count, STACK_OF_CALL);
    if (key.kind == TALLY_LOCK)
        item.subject = key.subject ? address_string(tallies->out, process, key.subject)
                                   : catalog_string(tallies->out->catalog, OTHER_LOCKS);
    uint64_t identity = hash_bytes(&item, offsetof(struct tally_item, values));
    uint32_t id = (uint32_t)map_get(&tallies->shared_rows, identity);
    if (!id)
        id = tally_add(tallies->out->catalog, item);
    if (track_is_shared(tallies->out, item.track))
        map_put(&tallies->shared_rows, identity, id);
    if (key.kind == TALLY_HEAP && item.stack)
        VEC_PUSH(process->space.tallies->of_memory, id);
    return id;
}

id_vec tallies_of_memory(const struct process *process)
{
    return process->space.tallies ? process->space.tallies->of_memory : (id_vec){0};
}

void tallies_count_fault(struct catalog *catalog, struct process *process, int tid, uint32_t stack,
                         uint64_t ns)
{
    struct image_tallies *state = STATE_OF(process->space.tallies);
    uint64_t key = key_pair((uint32_t)tid, stack);
    uint32_t id = (uint32_t)map_get(&state->faults, key);
    if (!id) {
        id = tally_add(catalog, (struct tally_item){.track = process->track,
                                                    .kind = TALLY_FAULTS,
                                                    .stack = stack,
                                                    .number = (uint32_t)tid});
        map_put(&state->faults, key, id);
        VEC_PUSH(state->of_memory, id);
    }
    uint64_t *values = tally_edit(catalog, id)->values;
    values[FAULT_SAMPLES]++;
    values[FAULT_TIME] += ns;
    VEC_PUSH(state->new_faults, {.id = id, .ns = ns});
}

// A sample may be taken in after the reading that follows it, so the peak must have stood still
// for two readings.
static void settle_faults(struct catalog *catalog, struct process *process)
{
    struct image_tallies *state = process->space.tallies;
    uint64_t peak_bytes = track_at(catalog, process->track)->peak_bytes;
    VEC_EACH (fault, state->new_faults)
        if (peak_bytes < state->peak_bytes[1] + LEAST_PEAK_RISE_BYTES)
            tally_edit(catalog, fault->id)->values[FAULT_REPEATED_TIME] += fault->ns;
    state->new_faults.count = 0;
    state->peak_bytes[1] = state->peak_bytes[0];
    state->peak_bytes[0] = peak_bytes;
}

static uint32_t tally_take(struct tallies *tallies, struct process *process, arena_ref ref,
                           bool is_dequeued);

static void take_file(struct tallies *tallies, struct process *process, arena_ref ref,
                      arena_ref name, uint64_t *values)
{
    for (unsigned slot = FILE_SITES; slot < FILE_SITE_TIMES; slot++) {
        uint64_t site = map_get(&process->space.tallies->items, (arena_ref)values[slot]);
        site = site ? site : tally_take(tallies, process, (arena_ref)values[slot], false);
        values[slot] = tally_at(tallies->out->catalog, site)->stack;
    }
    uint32_t id = (uint32_t)map_get(&process->space.tallies->files, ref);
    uint32_t path = name_id(tallies->names, process, name, USE_STRING);
    bool is_shared = track_is_shared(tallies->out, process->track);
    if (is_shared) {
        id = (uint32_t)map_get(&tallies->shared_rows, key_pair(process->track, path));
        shared_row_add(&process->space.tallies->added, ref, TALLY_FILE,
                       file_at(tallies->out->catalog, id)->values, values);
    }
    id = file_totals_store(tallies->files, process, id, path, values);
    if (id)
        map_put(&process->space.tallies->files, ref, id);
    if (id && is_shared)
        map_put(&tallies->shared_rows, key_pair(process->track, path), id);
}

// Gives the tally's item, or 0 for a file's. Unless `is_dequeued`, it stays marked as queued.
static uint32_t tally_take(struct tallies *tallies, struct process *process, arena_ref ref,
                           bool is_dequeued)
{
    struct wire_tally *shared = arena_at(&process->space.arena, ref, sizeof *shared);
    struct tally_key key = shared ? shared->key : (struct tally_key){.kind = TALLY_KINDS};
    bool is_sound = key.kind < TALLY_KINDS && shared->self == ref &&
                    arena_at(&process->space.arena, ref, tally_bytes(key));
    if (!is_sound && is_dequeued)
        arena_count_damage(tallies->out, process);
    if (!is_sound || process->space.is_damaged || (key.kind == TALLY_FILE && !is_dequeued))
        return 0;
    if (is_dequeued)
        (void)EXCHANGE(shared->queued, 0);
    uint64_t values[FILE_VALUES] = {0}, slope = timebase_mean_slope(&tallies->out->time);
    for (unsigned i = 0; i < (key.kind == TALLY_FILE ? FILE_VALUES : TALLY_VALUES); i++) {
        values[i] = LOAD(shared->values[i]);
        values[i] = kinds[key.kind].times & BIT(i) ? ticks_scaled(values[i], slope) : values[i];
    }
    if (key.kind == TALLY_FILE) {
        take_file(tallies, process, ref, key.name, values);
        return 0;
    }
    uint32_t id = (uint32_t)map_get(&process->space.tallies->items, ref);
    if (!id)
        map_put(&process->space.tallies->items, ref,
                id = tally_define(tallies, process, key, shared->values + TALLY_VALUES));
    if (track_is_shared(tallies->out, process->track))
        shared_row_add(&process->space.tallies->added, ref, key.kind,
                       tally_at(tallies->out->catalog, id)->values, values);
    if (memcmp(values, tally_at(tallies->out->catalog, id)->values,
               TALLY_VALUES * sizeof *values) != 0)
        memcpy(tally_edit(tallies->out->catalog, id)->values, values,
               TALLY_VALUES * sizeof *values);
    return id;
}

uint32_t tallies_stack(struct tallies *tallies, struct process *process, arena_ref ref)
{
    struct map *known = &STATE_OF(process->space.tallies)->stacks;
    uint64_t stack = map_get(known, ref);
    if (LIKELY(stack))
        return (uint32_t)stack - 1;
    const struct wire_tally *shared = arena_at(&process->space.arena, ref, sizeof *shared);
    struct tally_key key = shared ? shared->key : (struct tally_key){.kind = TALLY_KINDS};
    if (key.kind != TALLY_CALLS || shared->self != ref ||
        !arena_at(&process->space.arena, ref, tally_bytes(key)))
        return 0;
    stack = stack_intern(tallies->stacks, process, shared->values + TALLY_VALUES, key.frame_count,
                         STACK_OF_CALL);
    map_put(known, ref, stack + 1);
    return (uint32_t)stack;
}

// Under `ulimit -v`, many processes' tables together could end the recorder. Once half of its
// address space is gone, agents are told that there is no room for more paths, and fold them.
static void limit_tables(struct tallies *tallies)
{
    struct rlimit limit;
    struct proc_stat own;
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
        !proc_read_stat(&tallies->scratch, getpid(), 0, &own) ||
        own.virtual_bytes < limit.rlim_cur / 2)
        return;
    VEC_EACH (process, tallies->processes->list) {
        struct arena_header *header = arena_header(&(*process)->space.arena);
        uint64_t full_bytes = header ? header->most_bytes / 8 * EIGHTHS_FOR_PATHS : 0;
        if (header && LOAD(header->table_bytes) < full_bytes)
            STORE(header->table_bytes, full_bytes);
    }
}

void tallies_take(struct tallies *tallies, struct process *process)
{
    if (!process_has_agent(process))
        return;
    id_vec refs = {0};
    shared_list_take(&process->space.arena, &arena_header(&process->space.arena)->tallies, &refs);
    if (refs.count) {
        (void)STATE_OF(process->space.tallies);
        limit_tables(tallies);
    }
    VEC_EACH (ref, refs)
        tally_take(tallies, process, *ref, true);
    if (process->space.tallies)
        settle_faults(tallies->out->catalog, process);
    VEC_FREE(refs);
}

void tallies_end_image(struct tallies *tallies, struct process *process)
{
    tallies_take(tallies, process);
    struct image_tallies *state = process->space.tallies;
    if (!state)
        return;
    id_vec refs = {0};
    const struct map *known[] = {&state->items, &state->files};
    for (size_t m = 0; m < COUNT_OF(known); m++)
        for (size_t i = 0; i < known[m]->capacity; i++)
            if (known[m]->entries[i].value)
                VEC_PUSH(refs, (arena_ref)known[m]->entries[i].key);
    VEC_EACH (ref, refs)
        tally_take(tallies, process, *ref, true);
    VEC_FREE(refs);
    map_free(&state->items);
    map_free(&state->files);
    map_free(&state->stacks);
    map_free(&state->variables);
    map_free(&state->faults);
    added_values_free(&state->added);
    VEC_FREE(state->new_faults);
    VEC_FREE(state->of_memory);
    free(state);
}

void tallies_free(struct tallies *tallies)
{
    map_free(&tallies->shared_rows);
    buffer_free(&tallies->scratch);
    free(tallies);
}
