#include "recorder/core/hidden_callers.h"

#include "bare/bounds.h"

// A sample is charged at once. A thread's sleep is charged again as it goes on, so this is more
// than there are threads asleep in different rare stacks.
#define RECENT_STACKS 4096
// Some 20 MB of stacks, which a busy node samples while the largest DWARF is read.
#define MOST_UNNAMED 30000
#define KEY_IS_LOCATION (UINT64_C(1) << 31)

struct hidden_frames {
    uint32_t stack;
    id_vec locations;
};

struct hidden_charge {
    uint32_t track;
    struct hidden_frames frames;
    uint64_t values[HIDDEN_VALUES];
};

static void copy_ids(id_vec *to, const uint32_t *ids, size_t count)
{
    VEC_RESERVE(*to, count);
    memcpy(to->items, ids, count * sizeof *ids);
    to->count = count;
}

void hidden_callers_note(struct hidden_callers *hidden, uint32_t stack, const uint32_t *locations,
                         size_t count)
{
    if (!hidden->recent)
        hidden->recent = NEW_ARRAY(struct hidden_frames, RECENT_STACKS);
    struct hidden_frames *frames = &hidden->recent[stack % RECENT_STACKS];
    frames->stack = stack;
    copy_ids(&frames->locations, locations, count);
}

bool hidden_callers_has(const struct hidden_callers *hidden, uint32_t stack)
{
    return hidden->recent && stack && hidden->recent[stack % RECENT_STACKS].stack == stack;
}

// Generated code has no module, and is named only when its process ends.
static bool awaits_name(const struct catalog *catalog, uint64_t location)
{
    return location_at(catalog, location)->module && !location_at(catalog, location)->frame;
}

static bool is_named(const struct catalog *catalog, const struct hidden_frames *frames)
{
    VEC_EACH (location, frames->locations)
        if (awaits_name(catalog, *location))
            return false;
    for (uint64_t stack = frames->stack; stack; stack = stack_at(catalog, stack)->caller)
        if (awaits_name(catalog, stack_at(catalog, stack)->location))
            return false;
    return true;
}

static void add_to_tally(struct hidden_callers *hidden, struct catalog *catalog,
                         const struct hidden_charge *charge, uint64_t function, uint64_t location)
{
    uint64_t key = key_pair(charge->track, function ? function : location | KEY_IS_LOCATION),
             id = map_get(&hidden->tallies, key);
    if (!id) {
        uint32_t stack =
            function ? 0 : stack_add(catalog, (struct stack_item){.location = location});
        id = tally_add(catalog, (struct tally_item){.track = charge->track,
                                                    .kind = TALLY_HIDDEN,
                                                    .function = function,
                                                    .stack = stack});
        map_put(&hidden->tallies, key, id);
    }
    uint64_t *values = tally_edit(catalog, id)->values;
    for (unsigned i = 0; i < HIDDEN_VALUES; i++)
        values[i] += charge->values[i];
}

// True the first time in a charge.
static bool is_first(struct hidden_callers *hidden, uint64_t identity)
{
    if (map_get(&hidden->charged, identity) == hidden->charges)
        return false;
    map_put(&hidden->charged, identity, hidden->charges);
    return true;
}

// Without a charge, its functions are only noted as having had it.
static void visit(struct hidden_callers *hidden, struct catalog *catalog, uint64_t location,
                  const struct hidden_charge *charge)
{
    uint64_t frame = location_at(catalog, location)->frame;
    if (!frame && is_first(hidden, location) && charge)
        add_to_tally(hidden, catalog, charge, 0, location);
    for (; frame; frame = frame_at(catalog, frame)->inlined_into) {
        // Several items can be one function.
        uint64_t id = frame_at(catalog, frame)->function;
        const struct function_item *function = function_at(catalog, id);
        if (is_first(hidden, key_pair(function->name, function->module)) && charge)
            add_to_tally(hidden, catalog, charge, id, 0);
    }
}

static void apply(struct hidden_callers *hidden, struct catalog *catalog,
                  const struct hidden_charge *charge)
{
    hidden->charges++;
    add_to_tally(hidden, catalog, charge, catalog_function(catalog, RARE_PATHS, 0, FUNCTION_CODE),
                 0);
    for (uint64_t stack = charge->frames.stack; stack; stack = stack_at(catalog, stack)->caller)
        visit(hidden, catalog, stack_at(catalog, stack)->location, NULL);
    VEC_EACH (location, charge->frames.locations)
        visit(hidden, catalog, *location, charge);
}

void hidden_callers_charge(struct hidden_callers *hidden, struct catalog *catalog, uint32_t track,
                           const struct event *event)
{
    if (!hidden_callers_has(hidden, event->id))
        return;
    const struct hidden_frames *frames = &hidden->recent[event->id % RECENT_STACKS];
    bool is_sample = event->kind == EVENT_SAMPLE;
    struct hidden_charge charge = {.track = track, .frames = *frames};
    charge.values[HIDDEN_SAMPLES] = is_sample;
    charge.values[is_sample ? HIDDEN_CPU_TIME : HIDDEN_BLOCKED_TIME] = event->value;
    if (hidden->unnamed.count >= MOST_UNNAMED || is_named(catalog, frames)) {
        apply(hidden, catalog, &charge);
        return;
    }
    charge.frames.locations = (id_vec){0};
    copy_ids(&charge.frames.locations, frames->locations.items, frames->locations.count);
    VEC_PUSH(hidden->unnamed, charge);
}

static void settle(struct hidden_callers *hidden, struct catalog *catalog, bool all)
{
    size_t kept = 0;
    VEC_EACH (charge, hidden->unnamed) {
        if (!all && !is_named(catalog, &charge->frames)) {
            hidden->unnamed.items[kept++] = *charge;
            continue;
        }
        apply(hidden, catalog, charge);
        VEC_FREE(charge->frames.locations);
    }
    hidden->unnamed.count = kept;
}

void hidden_callers_settle(struct hidden_callers *hidden, struct catalog *catalog)
{
    settle(hidden, catalog, false);
}

void hidden_callers_end(struct hidden_callers *hidden, struct catalog *catalog)
{
    settle(hidden, catalog, true);
    for (size_t i = 0; hidden->recent && i < RECENT_STACKS; i++)
        VEC_FREE(hidden->recent[i].locations);
    free(hidden->recent);
    VEC_FREE(hidden->unnamed);
    map_free(&hidden->tallies);
    map_free(&hidden->charged);
}
