#include "binary/layout.h"

#define SHORT_JUMP_REACH 128
// How far the search goes in moving branches, so that the doors they lead to are not needed.
#define MAX_DISSOLVING_DEPTH 6

static const struct step *step_at(const struct layout *layout, uint32_t index)
{
    return &layout->body->steps.items[index];
}

static bool is_moved(const struct layout *layout, uint32_t index)
{
    return layout->steps.items[index].moved;
}

static bool stays_aimed_at_target(const struct layout *layout, uint32_t branch)
{
    return !is_moved(layout, branch) && !step_can_redirect(step_at(layout, branch));
}

static bool is_jumped_to(const struct layout *layout, uint32_t index)
{
    for (uint32_t branch = step_at(layout, index)->first_branch; branch != NO_STEP;
         branch = step_at(layout, branch)->next_branch)
        if (stays_aimed_at_target(layout, branch))
            return true;
    return step_at(layout, index)->pinned;
}

bool layout_is_door(const struct layout *layout, uint32_t index)
{
    return is_moved(layout, index) &&
           ((body_falls_into(layout->body, index) && !is_moved(layout, index - 1)) ||
            is_jumped_to(layout, index));
}

bool layout_goes_to_copy(const struct layout *layout, uint32_t index)
{
    return index != NO_STEP && is_moved(layout, index) &&
           (!step_at(layout, index)->is_waypoint || layout->steps.items[index].has_outer_probes);
}

bool layout_redirects(const struct layout *layout, uint32_t index)
{
    const struct step *step = step_at(layout, index);
    return !is_moved(layout, index) && step_can_redirect(step) &&
           (layout->steps.items[index].has_stub || layout_goes_to_copy(layout, step->target));
}

static bool move(struct layout *layout, uint32_t index)
{
    if (!is_moved(layout, index) && step_can_move(step_at(layout, index))) {
        layout->steps.items[index].moved = true;
        VEC_PUSH(layout->moves, index);
    }
    return is_moved(layout, index);
}

static void undo_moves(struct layout *layout, size_t count)
{
    while (layout->moves.count > count)
        layout->steps.items[layout->moves.items[--layout->moves.count]].moved = false;
}

// Moves what follows a door until it has `wanted` bytes, and says whether it has.
static bool grow_forward(struct layout *layout, uint32_t door, unsigned wanted)
{
    size_t before = layout->moves.count;
    unsigned room = step_at(layout, door)->code.length;
    for (uint32_t next = door; room < wanted; room += step_at(layout, next)->code.length) {
        next = body_adjacent(layout->body, next);
        if (next == NO_STEP || (!step_at(layout, next)->is_spare &&
                                (is_jumped_to(layout, next) || !move(layout, next)))) {
            undo_moves(layout, before);
            return false;
        }
    }
    return true;
}

static bool move_branches_to(struct layout *layout, uint32_t index)
{
    for (uint32_t branch = step_at(layout, index)->first_branch; branch != NO_STEP;
         branch = step_at(layout, branch)->next_branch)
        if (stays_aimed_at_target(layout, branch) && !move(layout, branch))
            return false;
    return true;
}

static bool settle(struct layout *layout, uint32_t index, unsigned wanted, unsigned depth);

static bool settle_moves_since(struct layout *layout, size_t first, unsigned wanted, unsigned depth)
{
    for (size_t i = first, end = layout->moves.count; i < end; i++)
        if (!settle(layout, layout->moves.items[i], wanted, depth))
            return false;
    return true;
}

// A door is not needed once all that leads to it has moved too.
static bool dissolve(struct layout *layout, uint32_t door, unsigned wanted, unsigned depth)
{
    size_t before = layout->moves.count;
    // Growing backwards does not branch out, so it is not counted.
    unsigned depth_left = depth - is_jumped_to(layout, door);
    if (!step_at(layout, door)->pinned &&
        (!body_falls_into(layout->body, door) || move(layout, door - 1)) &&
        move_branches_to(layout, door) && settle_moves_since(layout, before, wanted, depth_left))
        return true;
    undo_moves(layout, before);
    return false;
}

// Makes room behind a door by moving the branches that lead into that room.
static bool clear_ahead(struct layout *layout, uint32_t door, unsigned wanted, unsigned depth)
{
    size_t before = layout->moves.count;
    bool cleared = true;
    uint64_t end = step_at(layout, door)->code.address + wanted;
    for (uint32_t next = door + 1;
         cleared && next < layout->steps.count && step_at(layout, next)->code.address < end; next++)
        cleared = move_branches_to(layout, next);
    if (cleared && grow_forward(layout, door, wanted) &&
        settle_moves_since(layout, before, wanted, depth - 1))
        return true;
    undo_moves(layout, before);
    return false;
}

static bool settle(struct layout *layout, uint32_t index, unsigned wanted, unsigned depth)
{
    return !layout_is_door(layout, index) || grow_forward(layout, index, wanted) ||
           (depth &&
            (dissolve(layout, index, wanted, depth) || clear_ahead(layout, index, wanted, depth)));
}

// With `mark`, takes the bytes; otherwise only says whether all are free.
static bool use_bytes(struct layout *layout, uint32_t index, unsigned offset, unsigned size,
                      bool mark)
{
    for (; size; index = body_adjacent(layout->body, index), offset = 0) {
        if (index == NO_STEP || !(is_moved(layout, index) || step_at(layout, index)->is_spare))
            return false;
        unsigned count = MIN(size, step_at(layout, index)->code.length - offset);
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): sizes are at most 10
        uint16_t bits = (uint16_t)(((1u << count) - 1) << offset);
        if (layout->steps.items[index].taken & bits)
            return false;
        layout->steps.items[index].taken |= mark ? bits : 0;
        size -= count;
    }
    return true;
}

static bool within_short_reach(uint64_t door, uint64_t address)
{
    return address - (door + SHORT_JUMP_BYTES) + SHORT_JUMP_REACH < UINT64_C(2) * SHORT_JUMP_REACH;
}

// The steps that begin within a short jump of the door lie between the result and `*end`.
static uint32_t steps_in_reach(const struct layout *layout, uint64_t door, uint32_t *end)
{
    *end = (uint32_t)VEC_RANK(layout->body->steps, code.address, door + SHORT_JUMP_REACH);
    return (uint32_t)VEC_RANK(layout->body->steps, code.address, excess(door, SHORT_JUMP_REACH));
}

static uint64_t take_hole(struct layout *layout, uint64_t door, bool padding_only)
{
    for (uint32_t end, i = steps_in_reach(layout, door, &end); i < end; i++) {
        const struct step *step = step_at(layout, i);
        for (unsigned offset = 0; (step->is_spare || !padding_only) && offset < step->code.length;
             offset++) {
            if (within_short_reach(door, step->code.address + offset) &&
                use_bytes(layout, i, offset, LONG_JUMP_BYTES, false)) {
                use_bytes(layout, i, offset, LONG_JUMP_BYTES, true);
                return step->code.address + offset;
            }
        }
    }
    return 0;
}

// Moves a stretch away only to use its bytes: behind a door of its own, or behind what has moved
// already.
static uint64_t make_hole(struct layout *layout, uint64_t door)
{
    for (uint32_t end, i = steps_in_reach(layout, door, &end); i < end; i++) {
        size_t before = layout->moves.count;
        bool was_moved = is_moved(layout, i);
        if (!move(layout, i) || layout->steps.items[i].is_narrow)
            continue;
        unsigned taken = (unsigned)__builtin_popcount(layout->steps.items[i].taken);
        unsigned own_bytes = was_moved                   ? taken
                             : layout_is_door(layout, i) ? LONG_JUMP_BYTES
                                                         : 0,
                 skipped = was_moved ? taken : 0;
        if (within_short_reach(door, step_at(layout, i)->code.address + own_bytes) &&
            grow_forward(layout, i, own_bytes + LONG_JUMP_BYTES) &&
            use_bytes(layout, i, skipped, own_bytes - skipped + LONG_JUMP_BYTES, false)) {
            use_bytes(layout, i, 0, own_bytes - skipped, true);
            return take_hole(layout, door, false);
        }
        undo_moves(layout, before);
    }
    return 0;
}

uint64_t layout_find_hole(struct layout *layout, uint64_t door)
{
    uint64_t hole = take_hole(layout, door, true);
    hole = hole ? hole : take_hole(layout, door, false);
    return hole || !layout->body->survey->complete ? hole : make_hole(layout, door);
}

static bool stuck(struct layout *layout, uint32_t index)
{
    layout->stuck_at = index;
    return false;
}

static bool grant(struct layout *layout, uint32_t index, enum probe_spot spot)
{
    const struct step *step = step_at(layout, index);
    if (step_can_redirect(step) &&
        spot == (instruction_is_call(&step->code) ? SPOT_BEFORE : SPOT_TAKEN)) {
        layout->steps.items[index].has_stub = true;
        return true;
    }
    layout->steps.items[index].has_outer_probes |= spot == SPOT_OUTER;
    return move(layout, index) && (spot != SPOT_OUTER || move_branches_to(layout, index));
}

static bool settle_doors(struct layout *layout)
{
    // Without a survey of the whole module, only the function's very first bytes are known to be
    // safe.
    unsigned depth = layout->body->survey->complete ? MAX_DISSOLVING_DEPTH : 0;
    for (size_t i = 0, wished = layout->moves.count; i < wished; i++) {
        uint32_t index = layout->moves.items[i];
        if (!settle(layout, index, LONG_JUMP_BYTES, MIN(depth, 2)) &&
            !settle(layout, index, LONG_JUMP_BYTES, depth) &&
            !settle(layout, index, SHORT_JUMP_BYTES, depth))
            return stuck(layout, index);
    }
    for (size_t i = 0; i < layout->moves.count; i++) {
        uint32_t index = layout->moves.items[i];
        layout->steps.items[index].is_narrow =
            layout_is_door(layout, index) && !grow_forward(layout, index, LONG_JUMP_BYTES);
    }
    return true;
}

static bool place_jumps(struct layout *layout)
{
    VEC_EACH (index, layout->moves) {
        unsigned size = layout->steps.items[*index].is_narrow ? SHORT_JUMP_BYTES : LONG_JUMP_BYTES;
        if (layout_is_door(layout, *index) && !use_bytes(layout, *index, 0, size, true))
            return stuck(layout, *index);
    }
    for (size_t i = 0; i < layout->moves.count; i++) {
        uint32_t index = layout->moves.items[i];
        if (!layout->steps.items[index].is_narrow || !layout_is_door(layout, index))
            continue;
        uint64_t door = step_at(layout, index)->code.address, hole = layout_find_hole(layout, door);
        layout->steps.items[index].hole = hole ? hole : layout->borrow_hole(layout->context, door);
        if (!layout->steps.items[index].hole)
            return stuck(layout, index);
    }
    return true;
}

bool layout_find(struct layout *layout, const struct body *body, const struct wishes *wishes)
{
    layout->body = body;
    layout->steps.count = layout->moves.count = 0;
    VEC_REACH(layout->steps, body->steps.count - 1);
    if (wishes->hooked && !grant(layout, wishes->entry, SPOT_OUTER))
        return stuck(layout, wishes->entry);
    VEC_EACH (wish, wishes->probes)
        if (!grant(layout, wish->step, wish->spot))
            return stuck(layout, wish->step);
    return settle_doors(layout) && place_jumps(layout);
}

void layout_free(struct layout *layout)
{
    VEC_FREE(layout->steps);
    VEC_FREE(layout->moves);
}
