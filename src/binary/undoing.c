#include "binary/undoing.h"

#include "wire/plan.h"

struct undoing {
    const struct layout *layout;
    uint16_t *overwritten; // for each step, a bit for each byte
    uint32_t *visited_for; // the way in, plus one, whose search last came by
    id_vec pending;
};

static const struct step *step_at(const struct undoing *work, uint32_t index)
{
    return &work->layout->body->steps.items[index];
}

static unsigned door_bytes(const struct undoing *work, uint32_t door)
{
    return work->layout->steps.items[door].is_narrow ? SHORT_JUMP_BYTES : LONG_JUMP_BYTES;
}

static void toggle_door(struct undoing *work, uint32_t door)
{
    for (unsigned size = door_bytes(work, door); size; door++) {
        unsigned count = MIN(size, step_at(work, door)->code.length);
        work->overwritten[door] ^= (uint16_t)((1u << count) - 1);
        size -= count;
    }
}

static bool takes_one_store(const struct undoing *work, uint32_t index)
{
    const struct instruction *code = &step_at(work, index)->code;
    if (layout_is_door(work->layout, index))
        return plan_site_is_atomic(code->address, door_bytes(work, index));
    return code->flow == FLOW_INDIRECT_CALL
               ? plan_site_is_atomic(code->address, code->length)
               : plan_site_is_atomic(code->address + code->distance_offset, code->distance_bytes);
}

// Doors and what stayed in place can be run at any time, so the search ends at them.
static void revive(struct undoing *work, uint32_t way_in, uint32_t index)
{
    if (index == NO_STEP || !work->layout->steps.items[index].moved ||
        layout_is_door(work->layout, index) || work->visited_for[index] == way_in + 1)
        return;
    work->visited_for[index] = way_in + 1;
    VEC_PUSH(work->pending, index);
}

static bool revives_only_whole_steps(struct undoing *work, uint32_t way_in)
{
    const struct body *body = work->layout->body;
    work->pending.count = 0;
    VEC_PUSH(work->pending, way_in);
    bool whole = true;
    for (size_t i = 0; i < work->pending.count; i++) {
        uint32_t index = work->pending.items[i];
        whole &= !work->overwritten[index];
        revive(work, way_in, step_at(work, index)->target);
        if (body_adjacent(body, index) != NO_STEP && body_falls_into(body, index + 1))
            revive(work, way_in, index + 1);
    }
    VEC_EACH (index, work->pending)
        work->visited_for[*index] = 0;
    return whole;
}

static bool try_to_undo(struct undoing *work, uint32_t way_in)
{
    if (!takes_one_store(work, way_in))
        return false;
    bool is_door = layout_is_door(work->layout, way_in);
    if (is_door)
        toggle_door(work, way_in);
    bool safe = revives_only_whole_steps(work, way_in);
    if (is_door && !safe)
        toggle_door(work, way_in);
    return safe;
}

uint32_t undoing_order(const struct layout *layout, id_vec *ways_in)
{
    uint32_t count = (uint32_t)layout->steps.count, undone = 0;
    struct undoing work = {layout, NEW_ARRAY(uint16_t, count), NEW_ARRAY(uint32_t, count)};
    ways_in->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        work.overwritten[i] = layout->steps.items[i].taken;
        if (layout_redirects(layout, i) || layout_is_door(layout, i))
            VEC_PUSH(*ways_in, i);
    }
    for (uint32_t before = UINT32_MAX; before != undone;) {
        before = undone;
        for (uint32_t i = undone; i < ways_in->count; i++) {
            uint32_t way_in = ways_in->items[i];
            if (try_to_undo(&work, way_in)) {
                ways_in->items[i] = ways_in->items[undone];
                ways_in->items[undone++] = way_in;
            }
        }
    }
    free(work.overwritten);
    free(work.visited_for);
    VEC_FREE(work.pending);
    return undone;
}
