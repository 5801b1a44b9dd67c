#include "binary/wishes.h"

#define RETURN_ADDRESS_BYTES 8
#define MAX_STEPS_TO_FIRST_CALL 8

void wishes_begin(struct wishes *wishes, const struct body *body, bool hooked)
{
    wishes->probes.count = wishes->regions.count = wishes->spans.count =
        wishes->bare_returns.count = 0;
    wishes->hooked = hooked;
    uint32_t second = body_adjacent(body, body->entry);
    wishes->entry = body->steps.items[body->entry].code.is_landing_mark && second != NO_STEP
                        ? second
                        : body->entry;
}

void wishes_add(struct wishes *wishes, struct wish wish)
{
    // The function is entered before its loops, and left after them.
    bool leaves_function = !wish.region && wish.role != PROBE_ENTER && wish.role != PROBE_COUNT;
    wish.order = leaves_function ? UINT32_MAX : (uint32_t)wishes->probes.count;
    VEC_PUSH(wishes->probes, wish);
}

void wishes_free(struct wishes *wishes)
{
    VEC_FREE(wishes->probes);
    VEC_FREE(wishes->regions);
    VEC_FREE(wishes->spans);
    VEC_FREE(wishes->bare_returns);
}

bool wishes_add_entry(struct wishes *wishes, const struct body *body, enum probe_role role,
                      bool at_first_call)
{
    if (!at_first_call) {
        wishes_add(wishes,
                   (struct wish){.step = wishes->entry, .spot = SPOT_OUTER, .role = (uint8_t)role});
        return true;
    }
    for (uint32_t i = wishes->entry; i != NO_STEP && i < wishes->entry + MAX_STEPS_TO_FIRST_CALL;
         i = body_adjacent(body, i)) {
        const struct step *step = &body->steps.items[i];
        if (step->first_branch != NO_STEP || (step->pinned && i != body->entry))
            return false;
        if (step->code.flow == FLOW_NEXT)
            continue;
        // In the call's stub, one more return address is on the stack.
        uint32_t frame_bytes = i == wishes->entry ? FRAME_EMPTY : step->frame_bytes;
        if (!instruction_is_call(&step->code) || frame_bytes == FRAME_UNKNOWN ||
            frame_bytes > UINT16_MAX)
            return false;
        wishes_add(wishes, (struct wish){.step = i,
                                         .spot = SPOT_BEFORE,
                                         .role = (uint8_t)role,
                                         .sp_offset = (uint16_t)frame_bytes});
        return true;
    }
    return false;
}

// The symbol that a call or jump leads to, or NULL.
static const char *callee_symbol(const struct body *body, const struct instruction *code)
{
    const struct code_map *map = body->survey->map;
    if (!code->distance_bytes)
        return NULL;
    if (code->flow == FLOW_INDIRECT_CALL || code->flow == FLOW_INDIRECT_JUMP)
        return code_map_got_symbol(map, code->target);
    const struct code_range *range = code_map_find(map, code->target);
    if (range && !range->in_plt)
        return *range->symbol ? range->symbol : NULL;
    return code_map_plt_symbol(map, code->target);
}

// Frames that an exception or a longjmp has left are closed where control comes back.
static void add_landing(struct wishes *wishes, const struct body *body, uint32_t index)
{
    const char *symbol = callee_symbol(body, &body->steps.items[index].code);
    struct wish wish = {
        .step = index, .spot = SPOT_BEFORE, .role = PROBE_UNWOUND, .is_optional = true};
    if (symbol && strcmp(symbol, "__cxa_begin_catch") == 0) {
        wish.sp_offset = RETURN_ADDRESS_BYTES;
        wishes_add(wishes, wish);
    } else if (symbol && (strcmp(symbol + strspn(symbol, "_"), "setjmp") == 0 ||
                          strcmp(symbol, "__sigsetjmp") == 0)) {
        wish.step = body_adjacent(body, index);
        if (wish.step != NO_STEP && body->steps.items[wish.step].code.is_landing_mark)
            wish.step = body_adjacent(body, wish.step);
        if (wish.step != NO_STEP && step_can_move(&body->steps.items[wish.step]))
            wishes_add(wishes, wish);
    }
}

void wishes_add_exits(struct wishes *wishes, const struct body *body)
{
    for (uint32_t i = 0; i < body->steps.count; i++) {
        const struct step *step = &body->steps.items[i];
        const struct instruction *code = &step->code;
        bool frame_gone = step->frame_bytes == FRAME_EMPTY || step->frame_bytes == FRAME_UNKNOWN;
        if (!step->reachable)
            continue;
        if (code->flow == FLOW_RETURN) {
            wishes_add(wishes, (struct wish){.step = i, .spot = SPOT_BEFORE, .role = PROBE_EXIT});
        } else if (instruction_is_call(code)) {
            add_landing(wishes, body, i);
        } else if (frame_gone && instruction_is_branch(code) && !body_holds(body, code->target)) {
            wishes_add(wishes, (struct wish){.step = i,
                                             .spot = SPOT_TAKEN,
                                             .role = PROBE_TAIL_EXIT,
                                             .callee_symbol = callee_symbol(body, code),
                                             .callee_address = code->target});
        } else if (frame_gone && code->flow == FLOW_INDIRECT_JUMP && !step->table) {
            const char *symbol = callee_symbol(body, code);
            wishes_add(wishes, (struct wish){.step = i,
                                             .spot = SPOT_BEFORE,
                                             .role = symbol ? PROBE_TAIL_EXIT : PROBE_JUMP,
                                             .callee_symbol = symbol});
        }
    }
}

// The recorder takes a jump to a bare return for an exit.
static bool watch_table_jumps(struct wishes *wishes, const struct body *body, uint32_t index)
{
    bool any = false;
    for (uint32_t i = 0; i < body->steps.count; i++) {
        const struct step *step = &body->steps.items[i];
        if (step->code.flow != FLOW_INDIRECT_JUMP || !step->reachable ||
            step->frame_bytes > FRAME_EMPTY)
            continue;
        if (step->table && !wishes->bare_returns.count)
            wishes_add(wishes, (struct wish){.step = i, .spot = SPOT_BEFORE, .role = PROBE_JUMP});
        any = true;
    }
    VEC_PUSH(wishes->bare_returns, body->steps.items[index].code.address);
    return any;
}

bool wishes_precede_return(struct wishes *wishes, const struct body *body, uint32_t index)
{
    const struct step *step = &body->steps.items[index];
    struct wish *own = NULL;
    VEC_EACH (wish, wishes->probes)
        own = wish->step == index && wish->role == PROBE_EXIT && step->code.flow == FLOW_RETURN
                  ? wish
                  : own;
    if (!own || index == wishes->entry)
        return false;
    *own = VEC_LAST(wishes->probes);
    wishes->probes.count--;
    for (uint32_t branch = step->first_branch; branch != NO_STEP;
         branch = body->steps.items[branch].next_branch)
        wishes_add(wishes, (struct wish){.step = branch, .spot = SPOT_TAKEN, .role = PROBE_EXIT});
    // A call that only a return follows is as good as a tail jump.
    if (body_falls_into(body, index) && instruction_is_call(&step[-1].code))
        wishes_add(wishes, (struct wish){.step = index - 1,
                                         .spot = SPOT_BEFORE,
                                         .role = PROBE_TAIL_EXIT,
                                         .sp_offset = RETURN_ADDRESS_BYTES,
                                         .callee_symbol = callee_symbol(body, &step[-1].code),
                                         .callee_address = step[-1].code.target});
    else if (body_falls_into(body, index))
        wishes_add(wishes,
                   (struct wish){.step = index - 1, .spot = SPOT_AFTER, .role = PROBE_EXIT});
    return !step->pinned || watch_table_jumps(wishes, body, index);
}

// A call ends a block too, since it may not return.
static bool begins_block(const struct body *body, uint32_t index)
{
    const struct step *step = &body->steps.items[index];
    return step->pinned || step->first_branch != NO_STEP || !body_falls_into(body, index) ||
           step[-1].code.flow > FLOW_SYSTEM;
}

static void add_block(struct wishes *wishes, const struct body *body, uint32_t first, uint32_t last)
{
    const struct step *steps = body->steps.items;
    bool all_padding = true;
    uint32_t chosen = NO_STEP;
    for (uint32_t i = last + 1; i-- > first;) {
        all_padding &= steps[i].code.is_padding && steps[i].code.length > 1;
        chosen = step_can_move(&steps[i]) ? i : chosen;
    }
    if (all_padding)
        return;
    if (instruction_is_call(&steps[last].code) && step_can_redirect(&steps[last]))
        chosen = last;
    VEC_PUSH(wishes->regions, {SUBJECT_BLOCK, steps[first].code.address,
                               (uint32_t)wishes->spans.count, 1, chosen == NO_STEP});
    VEC_PUSH(wishes->spans, {steps[first].code.address, instruction_end(&steps[last].code)});
    if (chosen != NO_STEP)
        wishes_add(wishes, (struct wish){.step = chosen,
                                         .region = (uint32_t)wishes->regions.count,
                                         .spot = SPOT_BEFORE,
                                         .role = PROBE_COUNT,
                                         .is_optional = true});
}

void wishes_add_blocks(struct wishes *wishes, const struct body *body, const struct bitmap *wanted)
{
    for (uint32_t first = 0, last; first < body->steps.count; first = last + 1) {
        last = first;
        while (last + 1 < body->steps.count && !begins_block(body, last + 1))
            last++;
        bool is_wanted = !wanted->size;
        for (uint32_t i = first; i <= last && !is_wanted; i++)
            is_wanted = bitmap_has(wanted, body->steps.items[i].code.address);
        if (is_wanted && body->steps.items[first].reachable)
            add_block(wishes, body, first, last);
    }
}

bool wishes_drop_near(struct wishes *wishes, uint32_t step)
{
    const struct wish *nearest = NULL;
    VEC_EACH (wish, wishes->probes)
        if (wish->is_optional && (!nearest || llabs((long long)wish->step - step) <
                                                  llabs((long long)nearest->step - step)))
            nearest = wish;
    if (!nearest)
        return false;
    uint32_t region = nearest->region;
    if (region)
        wishes->regions.items[region - 1].dropped = true;
    size_t kept = 0;
    VEC_EACH (wish, wishes->probes)
        if (wish != nearest && (!region || wish->region != region))
            wishes->probes.items[kept++] = *wish;
    wishes->probes.count = kept;
    return true;
}

static int wish_order(const void *left, const void *right)
{
    const struct wish *a = left, *b = right;
    return a->step != b->step   ? ORDER_OF(a->step, b->step)
           : a->spot != b->spot ? ORDER_OF(a->spot, b->spot)
                                : ORDER_OF(a->order, b->order);
}

void wishes_sort(struct wishes *wishes)
{
    VEC_SORT(wishes->probes, wish_order);
}
