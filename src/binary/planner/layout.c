#include "binary/planner/layout.h"

// How many levels of branches are moved so that their targets need no springboard. The search is
// exponential in this.
#define MAX_SEARCH_DEPTH 6
// Tried first, since a deep search moves more instructions.
#define SHALLOW_SEARCH_DEPTH 2

static const struct insn *insn_at(const struct layout *layout, uint32_t index)
{
    return &layout->body->insns.items[index];
}

static bool is_moved(const struct layout *layout, uint32_t index)
{
    return layout->insns.items[index].moved;
}

static bool stays_aimed_at_target(const struct layout *layout, uint32_t branch)
{
    return !is_moved(layout, branch) && !insn_can_redirect(insn_at(layout, branch));
}

static bool is_jumped_to(const struct layout *layout, uint32_t index)
{
    for (uint32_t branch = insn_at(layout, index)->first_branch; branch != NO_INSN;
         branch = insn_at(layout, branch)->next_branch)
        if (stays_aimed_at_target(layout, branch))
            return true;
    return insn_at(layout, index)->pinned;
}

bool layout_is_springboard(const struct layout *layout, uint32_t index)
{
    return is_moved(layout, index) &&
           ((body_falls_into(layout->body, index) && !is_moved(layout, index - 1)) ||
            is_jumped_to(layout, index));
}

bool layout_goes_to_copy(const struct layout *layout, uint32_t index)
{
    return index != NO_INSN && is_moved(layout, index) &&
           (!insn_at(layout, index)->may_hold_breakpoint ||
            layout->insns.items[index].has_entry_probes);
}

bool layout_redirects(const struct layout *layout, uint32_t index)
{
    const struct insn *insn = insn_at(layout, index);
    return !is_moved(layout, index) && insn_can_redirect(insn) &&
           (layout->insns.items[index].has_stub || layout_goes_to_copy(layout, insn->target));
}

static bool move(struct layout *layout, uint32_t index)
{
    if (!is_moved(layout, index) && insn_can_move(insn_at(layout, index))) {
        layout->insns.items[index].moved = true;
        VEC_PUSH(layout->moves, index);
    }
    return is_moved(layout, index);
}

static void undo_moves(struct layout *layout, size_t count)
{
    while (layout->moves.count > count)
        layout->insns.items[layout->moves.items[--layout->moves.count]].moved = false;
}

// Moves what follows a springboard until it has `wanted` bytes, and says whether it has.
static bool grow_forward(struct layout *layout, uint32_t springboard, unsigned wanted)
{
    size_t before = layout->moves.count;
    unsigned room = insn_at(layout, springboard)->code.length;
    for (uint32_t next = springboard; room < wanted; room += insn_at(layout, next)->code.length) {
        next = body_adjacent(layout->body, next);
        if (next == NO_INSN || (!insn_at(layout, next)->is_dead_padding &&
                                (is_jumped_to(layout, next) || !move(layout, next)))) {
            undo_moves(layout, before);
            return false;
        }
    }
    return true;
}

static bool move_branches_to(struct layout *layout, uint32_t index)
{
    for (uint32_t branch = insn_at(layout, index)->first_branch; branch != NO_INSN;
         branch = insn_at(layout, branch)->next_branch)
        if (stays_aimed_at_target(layout, branch) && !move(layout, branch))
            return false;
    return true;
}

static bool make_room(struct layout *layout, uint32_t index, unsigned wanted, unsigned depth);

static bool make_room_since(struct layout *layout, size_t first, unsigned wanted, unsigned depth)
{
    for (size_t i = first, end = layout->moves.count; i < end; i++)
        if (!make_room(layout, layout->moves.items[i], wanted, depth))
            return false;
    return true;
}

// A springboard is not needed once all that leads to it has moved too.
static bool move_predecessors(struct layout *layout, uint32_t springboard, unsigned wanted,
                              unsigned depth)
{
    size_t before = layout->moves.count;
    // Moving the one instruction before does not widen the search, so it costs no depth.
    unsigned depth_left = depth - is_jumped_to(layout, springboard);
    if (!insn_at(layout, springboard)->pinned &&
        (!body_falls_into(layout->body, springboard) || move(layout, springboard - 1)) &&
        move_branches_to(layout, springboard) &&
        make_room_since(layout, before, wanted, depth_left))
        return true;
    undo_moves(layout, before);
    return false;
}

// Makes room behind a springboard by moving the branches that lead into that room.
static bool clear_ahead(struct layout *layout, uint32_t springboard, unsigned wanted,
                        unsigned depth)
{
    size_t before = layout->moves.count;
    bool cleared = true;
    uint64_t end = insn_at(layout, springboard)->code.address + wanted;
    for (uint32_t next = springboard + 1;
         cleared && next < layout->insns.count && insn_at(layout, next)->code.address < end; next++)
        cleared = move_branches_to(layout, next);
    if (cleared && grow_forward(layout, springboard, wanted) &&
        make_room_since(layout, before, wanted, depth - 1))
        return true;
    undo_moves(layout, before);
    return false;
}

static bool make_room(struct layout *layout, uint32_t index, unsigned wanted, unsigned depth)
{
    return !layout_is_springboard(layout, index) || grow_forward(layout, index, wanted) ||
           (depth && (move_predecessors(layout, index, wanted, depth) ||
                      clear_ahead(layout, index, wanted, depth)));
}

// With `mark`, takes the bytes; otherwise only says whether all are free.
static bool use_bytes(struct layout *layout, uint32_t index, unsigned offset, unsigned size,
                      bool mark)
{
    for (; size; index = body_adjacent(layout->body, index), offset = 0) {
        if (index == NO_INSN ||
            !(is_moved(layout, index) || insn_at(layout, index)->is_dead_padding))
            return false;
        unsigned count = MIN(size, insn_at(layout, index)->code.length - offset);
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): sizes are at most 10
        uint16_t bits = (uint16_t)(((1u << count) - 1) << offset);
        if (layout->insns.items[index].overwritten & bits)
            return false;
        layout->insns.items[index].overwritten |= mark ? bits : 0;
        size -= count;
    }
    return true;
}

static bool within_short_reach(uint64_t springboard, uint64_t address)
{
    int64_t displacement = (int64_t)(address - (springboard + SHORT_JUMP_BYTES));
    return displacement >= -SHORT_JUMP_REACH_BYTES && displacement < SHORT_JUMP_REACH_BYTES;
}

// The instructions that begin within a short jump of the springboard lie between the result and
// `*end`.
static uint32_t insns_in_reach(const struct layout *layout, uint64_t springboard, uint32_t *end)
{
    *end =
        (uint32_t)VEC_RANK(layout->body->insns, code.address, springboard + SHORT_JUMP_REACH_BYTES);
    return (uint32_t)VEC_RANK(layout->body->insns, code.address,
                              excess(springboard, SHORT_JUMP_REACH_BYTES));
}

static uint64_t take_island(struct layout *layout, uint64_t springboard, bool padding_only)
{
    for (uint32_t end, i = insns_in_reach(layout, springboard, &end); i < end; i++) {
        const struct insn *insn = insn_at(layout, i);
        for (unsigned offset = 0;
             (insn->is_dead_padding || !padding_only) && offset < insn->code.length; offset++) {
            if (within_short_reach(springboard, insn->code.address + offset) &&
                use_bytes(layout, i, offset, LONG_JUMP_BYTES, false)) {
                use_bytes(layout, i, offset, LONG_JUMP_BYTES, true);
                return insn->code.address + offset;
            }
        }
    }
    return 0;
}

// Moves instructions only to free their bytes for an island: behind a springboard of its own, or
// behind what has moved already.
static uint64_t make_island(struct layout *layout, uint64_t springboard)
{
    for (uint32_t end, i = insns_in_reach(layout, springboard, &end); i < end; i++) {
        size_t before = layout->moves.count;
        bool was_moved = is_moved(layout, i);
        if (!move(layout, i) || layout->insns.items[i].has_short_jump)
            continue;
        unsigned taken = (unsigned)__builtin_popcount(layout->insns.items[i].overwritten);
        unsigned own_bytes = was_moved                          ? taken
                             : layout_is_springboard(layout, i) ? LONG_JUMP_BYTES
                                                                : 0,
                 skipped = was_moved ? taken : 0;
        if (within_short_reach(springboard, insn_at(layout, i)->code.address + own_bytes) &&
            grow_forward(layout, i, own_bytes + LONG_JUMP_BYTES) &&
            use_bytes(layout, i, skipped, own_bytes - skipped + LONG_JUMP_BYTES, false)) {
            use_bytes(layout, i, 0, own_bytes - skipped, true);
            return take_island(layout, springboard, false);
        }
        undo_moves(layout, before);
    }
    return 0;
}

uint64_t layout_find_island(struct layout *layout, uint64_t springboard)
{
    uint64_t island = take_island(layout, springboard, true);
    island = island ? island : take_island(layout, springboard, false);
    return island || !layout->body->scan->complete ? island : make_island(layout, springboard);
}

static bool stuck(struct layout *layout, uint32_t index)
{
    layout->stuck_at = index;
    return false;
}

static bool admit_probe(struct layout *layout, uint32_t index, enum probe_position position)
{
    const struct insn *insn = insn_at(layout, index);
    if (insn_can_redirect(insn) &&
        position == (instruction_is_call(&insn->code) ? AT_BEFORE : AT_TAKEN)) {
        layout->insns.items[index].has_stub = true;
        return true;
    }
    layout->insns.items[index].has_entry_probes |= position == AT_OUTSIDE_ENTRY;
    return move(layout, index) && (position != AT_OUTSIDE_ENTRY || move_branches_to(layout, index));
}

static bool make_room_for_all(struct layout *layout)
{
    // Without a scan of the whole module, only the function's very first bytes are known to be
    // safe.
    unsigned depth = layout->body->scan->complete ? MAX_SEARCH_DEPTH : 0;
    for (size_t i = 0, requested = layout->moves.count; i < requested; i++) {
        uint32_t index = layout->moves.items[i];
        if (!make_room(layout, index, LONG_JUMP_BYTES, MIN(depth, SHALLOW_SEARCH_DEPTH)) &&
            !make_room(layout, index, LONG_JUMP_BYTES, depth) &&
            !make_room(layout, index, SHORT_JUMP_BYTES, depth))
            return stuck(layout, index);
    }
    for (size_t i = 0; i < layout->moves.count; i++) {
        uint32_t index = layout->moves.items[i];
        layout->insns.items[index].has_short_jump =
            layout_is_springboard(layout, index) && !grow_forward(layout, index, LONG_JUMP_BYTES);
    }
    return true;
}

static bool place_jumps(struct layout *layout)
{
    VEC_EACH (index, layout->moves) {
        unsigned size =
            layout->insns.items[*index].has_short_jump ? SHORT_JUMP_BYTES : LONG_JUMP_BYTES;
        if (layout_is_springboard(layout, *index) && !use_bytes(layout, *index, 0, size, true))
            return stuck(layout, *index);
    }
    for (size_t i = 0; i < layout->moves.count; i++) {
        uint32_t index = layout->moves.items[i];
        if (!layout->insns.items[index].has_short_jump || !layout_is_springboard(layout, index))
            continue;
        uint64_t springboard = insn_at(layout, index)->code.address,
                 island = layout_find_island(layout, springboard);
        layout->insns.items[index].island =
            island ? island : layout->borrow_island(layout->context, springboard);
        if (!layout->insns.items[index].island)
            return stuck(layout, index);
    }
    return true;
}

bool layout_find(struct layout *layout, const struct body *body,
                 const struct probe_requests *requests)
{
    layout->body = body;
    layout->insns.count = layout->moves.count = 0;
    VEC_REACH(layout->insns, body->insns.count - 1);
    if (requests->hooked && !admit_probe(layout, requests->entry, AT_OUTSIDE_ENTRY))
        return stuck(layout, requests->entry);
    VEC_EACH (request, requests->probes)
        if (!admit_probe(layout, request->insn, request->position))
            return stuck(layout, request->insn);
    return make_room_for_all(layout) && place_jumps(layout);
}

void layout_free(struct layout *layout)
{
    VEC_FREE(layout->insns);
    VEC_FREE(layout->moves);
}
