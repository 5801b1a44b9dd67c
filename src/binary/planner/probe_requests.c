#include "binary/planner/probe_requests.h"

#include "arch/patching.h"

// A function that calls this early may have no room for a jump; the probe goes on the call.
#define MAX_INSNS_TO_FIRST_CALL 8

void probe_requests_begin(struct probe_requests *requests, const struct body *body, bool hooked)
{
    requests->probes.count = requests->regions.count = requests->extents.count =
        requests->bare_returns.count = 0;
    requests->hooked = hooked;
    uint32_t second = body_adjacent(body, body->entry);
    requests->entry = body->insns.items[body->entry].code.is_target_marker && second != NO_INSN
                          ? second
                          : body->entry;
}

void probe_requests_add(struct probe_requests *requests, struct probe_request request)
{
    // The function is entered before its loops, and left after them.
    bool leaves_function =
        !request.region && request.role != PROBE_ENTER && request.role != PROBE_COUNT;
    request.sequence = leaves_function ? UINT32_MAX : (uint32_t)requests->probes.count;
    VEC_PUSH(requests->probes, request);
}

void probe_requests_free(struct probe_requests *requests)
{
    VEC_FREE(requests->probes);
    VEC_FREE(requests->regions);
    VEC_FREE(requests->extents);
    VEC_FREE(requests->bare_returns);
}

bool probe_requests_add_entry(struct probe_requests *requests, const struct body *body,
                              enum probe_role role, bool at_first_call)
{
    if (!at_first_call) {
        probe_requests_add(requests, (struct probe_request){.insn = requests->entry,
                                                            .position = AT_OUTSIDE_ENTRY,
                                                            .role = (uint8_t)role});
        return true;
    }
    for (uint32_t i = requests->entry;
         i != NO_INSN && i < requests->entry + MAX_INSNS_TO_FIRST_CALL;
         i = body_adjacent(body, i)) {
        const struct insn *insn = &body->insns.items[i];
        if (insn->first_branch != NO_INSN || (insn->pinned && i != body->entry))
            return false;
        if (insn->code.flow == FLOW_NEXT)
            continue;
        // In the call's stub, one more return address is on the stack.
        int32_t frame_bytes = i == requests->entry ? FRAME_EMPTY : insn->frame_bytes;
        if (!instruction_is_call(&insn->code) || frame_bytes == FRAME_UNKNOWN ||
            frame_bytes > UINT16_MAX)
            return false;
        probe_requests_add(requests, (struct probe_request){.insn = i,
                                                            .position = AT_BEFORE,
                                                            .role = (uint8_t)role,
                                                            .sp_offset = (uint16_t)frame_bytes});
        return true;
    }
    return false;
}

// The symbol that a call or jump leads to, or NULL.
static const char *callee_symbol(const struct body *body, const struct instruction *code)
{
    const struct code_map *map = body->scan->map;
    if (!code->displacement_bytes)
        return NULL;
    if (code->flow == FLOW_INDIRECT_CALL || code->flow == FLOW_INDIRECT_JUMP)
        return code_map_got_symbol(map, code->target);
    const struct code_range *range = code_map_find(map, code->target);
    if (range && !range->in_plt)
        return *range->symbol ? range->symbol : NULL;
    return code_map_plt_symbol(map, code->target);
}

// Frames that an exception or a longjmp has left are closed where control comes back.
static void add_unwound_probe(struct probe_requests *requests, const struct body *body,
                              uint32_t index)
{
    const char *symbol = callee_symbol(body, &body->insns.items[index].code);
    struct probe_request request = {
        .insn = index, .position = AT_BEFORE, .role = PROBE_UNWOUND, .is_optional = true};
    if (symbol && strcmp(symbol, "__cxa_begin_catch") == 0) {
        request.sp_offset = CALL_PUSHED_BYTES;
        probe_requests_add(requests, request);
    } else if (symbol && (strcmp(symbol + strspn(symbol, "_"), "setjmp") == 0 ||
                          strcmp(symbol, "__sigsetjmp") == 0)) {
        request.insn = body_adjacent(body, index);
        if (request.insn != NO_INSN && body->insns.items[request.insn].code.is_target_marker)
            request.insn = body_adjacent(body, request.insn);
        if (request.insn != NO_INSN && insn_can_move(&body->insns.items[request.insn]))
            probe_requests_add(requests, request);
    }
}

void probe_requests_add_exits(struct probe_requests *requests, const struct body *body)
{
    for (uint32_t i = 0; i < body->insns.count; i++) {
        const struct insn *insn = &body->insns.items[i];
        const struct instruction *code = &insn->code;
        bool frame_gone = insn->frame_bytes == FRAME_EMPTY || insn->frame_bytes == FRAME_UNKNOWN;
        if (!insn->reachable)
            continue;
        if (code->flow == FLOW_RETURN) {
            probe_requests_add(requests, (struct probe_request){
                                             .insn = i, .position = AT_BEFORE, .role = PROBE_EXIT});
        } else if (instruction_is_call(code)) {
            add_unwound_probe(requests, body, i);
        } else if (frame_gone && instruction_is_branch(code) && !body_holds(body, code->target)) {
            probe_requests_add(requests,
                               (struct probe_request){.insn = i,
                                                      .position = AT_TAKEN,
                                                      .role = PROBE_TAIL_EXIT,
                                                      .callee_symbol = callee_symbol(body, code),
                                                      .callee_address = code->target});
        } else if (frame_gone && code->flow == FLOW_INDIRECT_JUMP && !insn->table) {
            const char *symbol = callee_symbol(body, code);
            probe_requests_add(requests,
                               (struct probe_request){.insn = i,
                                                      .position = AT_BEFORE,
                                                      .role = symbol ? PROBE_TAIL_EXIT : PROBE_JUMP,
                                                      .callee_symbol = symbol});
        }
    }
}

// The recorder takes a jump to a bare return for an exit.
static bool watch_table_jumps(struct probe_requests *requests, const struct body *body,
                              uint32_t index)
{
    bool any = false;
    for (uint32_t i = 0; i < body->insns.count; i++) {
        const struct insn *insn = &body->insns.items[i];
        if (insn->code.flow != FLOW_INDIRECT_JUMP || !insn->reachable ||
            insn->frame_bytes > FRAME_EMPTY)
            continue;
        if (insn->table && !requests->bare_returns.count)
            probe_requests_add(requests, (struct probe_request){
                                             .insn = i, .position = AT_BEFORE, .role = PROBE_JUMP});
        any = true;
    }
    VEC_PUSH(requests->bare_returns, body->insns.items[index].code.address);
    return any;
}

bool probe_requests_precede_return(struct probe_requests *requests, const struct body *body,
                                   uint32_t index)
{
    const struct insn *insn = &body->insns.items[index];
    struct probe_request *own = NULL;
    VEC_EACH (request, requests->probes)
        own =
            request->insn == index && request->role == PROBE_EXIT && insn->code.flow == FLOW_RETURN
                ? request
                : own;
    if (!own || index == requests->entry)
        return false;
    *own = VEC_LAST(requests->probes);
    requests->probes.count--;
    for (uint32_t branch = insn->first_branch; branch != NO_INSN;
         branch = body->insns.items[branch].next_branch)
        probe_requests_add(requests, (struct probe_request){
                                         .insn = branch, .position = AT_TAKEN, .role = PROBE_EXIT});
    // A call that only a return follows is as good as a tail jump.
    if (body_falls_into(body, index) && instruction_is_call(&insn[-1].code))
        probe_requests_add(
            requests, (struct probe_request){.insn = index - 1,
                                             .position = AT_BEFORE,
                                             .role = PROBE_TAIL_EXIT,
                                             .sp_offset = CALL_PUSHED_BYTES,
                                             .callee_symbol = callee_symbol(body, &insn[-1].code),
                                             .callee_address = insn[-1].code.target});
    else if (body_falls_into(body, index))
        probe_requests_add(
            requests,
            (struct probe_request){.insn = index - 1, .position = AT_AFTER, .role = PROBE_EXIT});
    return !insn->pinned || watch_table_jumps(requests, body, index);
}

// A call ends a block too, since it may not return.
static bool begins_block(const struct body *body, uint32_t index)
{
    const struct insn *insn = &body->insns.items[index];
    return insn->pinned || insn->first_branch != NO_INSN || !body_falls_into(body, index) ||
           insn[-1].code.flow > FLOW_SYSTEM;
}

static void add_block(struct probe_requests *requests, const struct body *body, uint32_t first,
                      uint32_t last)
{
    const struct insn *insns = body->insns.items;
    bool all_padding = true;
    uint32_t chosen = NO_INSN;
    for (uint32_t i = last + 1; i-- > first;) {
        all_padding &= insns[i].code.is_padding && insns[i].code.length > NOP_MIN_BYTES;
        chosen = insn_can_move(&insns[i]) ? i : chosen;
    }
    if (all_padding)
        return;
    if (instruction_is_call(&insns[last].code) && insn_can_redirect(&insns[last]))
        chosen = last;
    VEC_PUSH(requests->regions, {.kind = SCOPE_BLOCK,
                                 .address = insns[first].code.address,
                                 .first_extent = (uint32_t)requests->extents.count,
                                 .extent_count = 1,
                                 .dropped = chosen == NO_INSN});
    VEC_PUSH(requests->extents,
             {.start = insns[first].code.address, .end = instruction_end(&insns[last].code)});
    if (chosen != NO_INSN)
        probe_requests_add(requests,
                           (struct probe_request){.insn = chosen,
                                                  .region = (uint32_t)requests->regions.count,
                                                  .position = AT_BEFORE,
                                                  .role = PROBE_COUNT,
                                                  .is_optional = true});
}

void probe_requests_add_blocks(struct probe_requests *requests, const struct body *body,
                               const struct bitmap *wanted)
{
    for (uint32_t first = 0, last; first < body->insns.count; first = last + 1) {
        last = first;
        while (last + 1 < body->insns.count && !begins_block(body, last + 1))
            last++;
        bool is_wanted = !wanted->size;
        for (uint32_t i = first; i <= last && !is_wanted; i++)
            is_wanted = bitmap_has(wanted, body->insns.items[i].code.address);
        if (is_wanted && body->insns.items[first].reachable)
            add_block(requests, body, first, last);
    }
}

bool probe_requests_drop_near(struct probe_requests *requests, uint32_t insn)
{
    const struct probe_request *nearest = NULL;
    VEC_EACH (request, requests->probes)
        if (request->is_optional && (!nearest || llabs((long long)request->insn - insn) <
                                                     llabs((long long)nearest->insn - insn)))
            nearest = request;
    if (!nearest)
        return false;
    uint32_t region = nearest->region;
    if (region)
        requests->regions.items[region - 1].dropped = true;
    size_t kept = 0;
    VEC_EACH (request, requests->probes)
        if (request != nearest && (!region || request->region != region))
            requests->probes.items[kept++] = *request;
    requests->probes.count = kept;
    return true;
}

static int request_order(const void *left, const void *right)
{
    const struct probe_request *a = left, *b = right;
    return a->insn != b->insn           ? ORDER_OF(a->insn, b->insn)
           : a->position != b->position ? ORDER_OF(a->position, b->position)
                                        : ORDER_OF(a->sequence, b->sequence);
}

void probe_requests_sort(struct probe_requests *requests)
{
    VEC_SORT(requests->probes, request_order);
}
