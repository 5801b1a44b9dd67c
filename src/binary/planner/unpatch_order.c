#include "binary/planner/unpatch_order.h"

#include "arch/binary/encode.h"

struct unpatching {
    const struct layout *layout;
    uint16_t *overwritten; // for each insn, a bit for each byte
    uint32_t *visited_for; // the patch, plus one, whose search last came by
    id_vec pending;
};

static const struct insn *insn_at(const struct unpatching *work, uint32_t index)
{
    return &work->layout->body->insns.items[index];
}

static unsigned springboard_bytes(const struct unpatching *work, uint32_t springboard)
{
    return work->layout->insns.items[springboard].has_short_jump ? SHORT_JUMP_BYTES
                                                                 : LONG_JUMP_BYTES;
}

static void toggle_springboard(struct unpatching *work, uint32_t springboard)
{
    for (unsigned size = springboard_bytes(work, springboard); size; springboard++) {
        unsigned count = MIN(size, insn_at(work, springboard)->code.length);
        work->overwritten[springboard] ^= (uint16_t)((1u << count) - 1);
        size -= count;
    }
}

static bool takes_one_store(const struct unpatching *work, uint32_t index)
{
    const struct instruction *code = &insn_at(work, index)->code;
    if (layout_is_springboard(work->layout, index))
        return code_store_is_atomic(code->address, springboard_bytes(work, index));
    struct encoded_site site = encode_redirection(code, 0);
    return code_store_is_atomic(site.address, site.size);
}

// Springboards and what stayed in place can be run at any time, so the search ends at them.
static void mark_runnable(struct unpatching *work, uint32_t patch, uint32_t index)
{
    if (index == NO_INSN || !work->layout->insns.items[index].moved ||
        layout_is_springboard(work->layout, index) || work->visited_for[index] == patch + 1)
        return;
    work->visited_for[index] = patch + 1;
    VEC_PUSH(work->pending, index);
}

static bool exposes_only_intact_insns(struct unpatching *work, uint32_t patch)
{
    const struct body *body = work->layout->body;
    work->pending.count = 0;
    VEC_PUSH(work->pending, patch);
    bool whole = true;
    for (size_t i = 0; i < work->pending.count; i++) {
        uint32_t index = work->pending.items[i];
        whole &= !work->overwritten[index];
        mark_runnable(work, patch, insn_at(work, index)->target);
        if (body_adjacent(body, index) != NO_INSN && body_falls_into(body, index + 1))
            mark_runnable(work, patch, index + 1);
    }
    VEC_EACH (index, work->pending)
        work->visited_for[*index] = 0;
    return whole;
}

static bool try_to_undo(struct unpatching *work, uint32_t patch)
{
    if (!takes_one_store(work, patch))
        return false;
    bool is_springboard = layout_is_springboard(work->layout, patch);
    if (is_springboard)
        toggle_springboard(work, patch);
    bool safe = exposes_only_intact_insns(work, patch);
    if (is_springboard && !safe)
        toggle_springboard(work, patch);
    return safe;
}

uint32_t unpatch_order_find(const struct layout *layout, id_vec *patched)
{
    uint32_t count = (uint32_t)layout->insns.count, undone = 0;
    struct unpatching work = {.layout = layout,
                              .overwritten = NEW_ARRAY(uint16_t, count),
                              .visited_for = NEW_ARRAY(uint32_t, count)};
    patched->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        work.overwritten[i] = layout->insns.items[i].overwritten;
        if (layout_redirects(layout, i) || layout_is_springboard(layout, i))
            VEC_PUSH(*patched, i);
    }
    for (uint32_t before = UINT32_MAX; before != undone;) {
        before = undone;
        for (uint32_t i = undone; i < patched->count; i++) {
            uint32_t patch = patched->items[i];
            if (try_to_undo(&work, patch)) {
                patched->items[i] = patched->items[undone];
                patched->items[undone++] = patch;
            }
        }
    }
    free(work.overwritten);
    free(work.visited_for);
    VEC_FREE(work.pending);
    return undone;
}
