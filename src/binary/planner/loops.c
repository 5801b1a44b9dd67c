// Finds a function's loops, and requests probes on the edges into and out of them.
//
// One depth-first walk gives each instruction the header of its innermost loop, irreducible loops
// included (Wei, Mao, Zou and Chen, "A New Algorithm for Identifying Loops in Decompilation",
// 2007).
#include "binary/planner/probe_requests.h"

struct node {
    uint32_t header; // of the innermost loop around it, not counting one that it heads; or NO_INSN
    uint32_t depth;  // on the walk's present path; 0 if it is not on it
    uint32_t region; // of the loop that it heads
    uint32_t back_edge;
    bool visited, is_header;
};

struct visit {
    uint32_t insn;
    size_t first_pending; // its successors lie from here to the end of `pending`
};

struct loops {
    const struct body *body;
    struct probe_requests *requests;
    struct node *nodes;
    VEC(struct visit) path;
    id_vec pending;
};

static void add_successors(struct loops *loops, uint32_t index)
{
    const struct body *body = loops->body;
    const struct insn *insn = &body->insns.items[index];
    if (insn->target != NO_INSN)
        VEC_PUSH(loops->pending, insn->target);
    if (index + 1 < body->insns.count && body_falls_into(body, index + 1))
        VEC_PUSH(loops->pending, index + 1);
    for (uint32_t part = body->range; insn->table && part != NO_RANGE;
         part = body->scan->info[part].next_part)
        VEC_EACH (edge, body->scan->info[part].edges)
            if (edge->table == insn->table && body_insn_at(body, edge->target) != NO_INSN)
                VEC_PUSH(loops->pending, body_insn_at(body, edge->target));
}

// Weaves `header` into the chain of loops around an instruction, which is ordered by depth on the
// path.
static void put_in_loop(struct node *nodes, uint32_t insn, uint32_t header)
{
    if (insn == header || header == NO_INSN)
        return;
    while (nodes[insn].header != NO_INSN) {
        uint32_t present = nodes[insn].header;
        if (present == header)
            return;
        if (nodes[present].depth < nodes[header].depth) {
            nodes[insn].header = header;
            insn = header;
            header = present;
        } else {
            insn = present;
        }
    }
    nodes[insn].header = header;
}

static void begin_visit(struct loops *loops, uint32_t insn)
{
    VEC_PUSH(loops->path, {.insn = insn, .first_pending = loops->pending.count});
    loops->nodes[insn].visited = true;
    loops->nodes[insn].depth = (uint32_t)loops->path.count;
    add_successors(loops, insn);
}

static void revisit(struct node *nodes, uint32_t from, uint32_t to)
{
    if (nodes[to].depth) {
        nodes[to].back_edge = nodes[to].is_header ? MAX(nodes[to].back_edge, from) : from;
        nodes[to].is_header = true;
    }
    while (to != NO_INSN && !nodes[to].depth)
        to = nodes[to].header;
    put_in_loop(nodes, from, to);
}

static void walk(struct loops *loops)
{
    begin_visit(loops, loops->body->entry);
    while (loops->path.count) {
        struct visit visit = VEC_LAST(loops->path);
        if (loops->pending.count > visit.first_pending) {
            uint32_t next = loops->pending.items[--loops->pending.count];
            if (loops->nodes[next].visited)
                revisit(loops->nodes, visit.insn, next);
            else
                begin_visit(loops, next);
            continue;
        }
        loops->nodes[visit.insn].depth = 0;
        if (--loops->path.count)
            put_in_loop(loops->nodes, VEC_LAST(loops->path).insn, loops->nodes[visit.insn].header);
    }
}

static uint32_t innermost_loop(const struct loops *loops, uint32_t insn)
{
    return insn == NO_INSN || loops->nodes[insn].is_header ? insn : loops->nodes[insn].header;
}

static bool is_in_loop(const struct loops *loops, uint32_t insn, uint32_t header)
{
    while (insn != NO_INSN && insn != header)
        insn = loops->nodes[insn].header;
    return insn == header;
}

static void add_regions(struct loops *loops)
{
    struct probe_requests *requests = loops->requests;
    const struct body *body = loops->body;
    for (uint32_t header = 0; header < body->insns.count; header++) {
        if (!loops->nodes[header].is_header)
            continue;
        // A loop goes by the address of its back edge, whose source line is the loop's own.
        uint32_t repeat = loops->nodes[header].back_edge;
        struct region region = {.kind = SCOPE_LOOP,
                                .address = body->insns.items[repeat].code.address,
                                .first_extent = (uint32_t)requests->extents.count};
        for (uint32_t i = 0; i < body->insns.count; i++) {
            const struct instruction *code = &body->insns.items[i].code;
            if (!is_in_loop(loops, i, header))
                continue;
            if (!region.extent_count || VEC_LAST(requests->extents).end != code->address) {
                VEC_PUSH(requests->extents, {.start = code->address});
                region.extent_count++;
            }
            VEC_LAST(requests->extents).end = instruction_end(code);
        }
        VEC_PUSH(requests->regions, region);
        loops->nodes[header].region = (uint32_t)requests->regions.count;
    }
}

// Outer loops are entered first.
static void add_entries(struct loops *loops, uint32_t from, uint32_t header,
                        struct probe_request request)
{
    if (header == NO_INSN || is_in_loop(loops, from, header))
        return;
    add_entries(loops, from, loops->nodes[header].header, request);
    request.region = loops->nodes[header].region;
    request.role = PROBE_ENTER;
    probe_requests_add(loops->requests, request);
}

static void add_edge(struct loops *loops, uint32_t from, uint32_t to, uint32_t insn,
                     enum probe_position position)
{
    struct probe_request request = {
        .insn = insn, .position = (uint8_t)position, .role = PROBE_EXIT, .is_optional = true};
    for (uint32_t header = innermost_loop(loops, from);
         header != NO_INSN && !is_in_loop(loops, to, header);
         header = loops->nodes[header].header) {
        request.region = loops->nodes[header].region;
        probe_requests_add(loops->requests, request);
    }
    add_entries(loops, from, innermost_loop(loops, to), request);
}

// A loop that is left through a jump table or an exception ends with its function, or when it is
// entered again.
static void add_edges(struct loops *loops)
{
    const struct body *body = loops->body;
    add_edge(loops, NO_INSN, loops->requests->entry, loops->requests->entry, AT_OUTSIDE_ENTRY);
    for (uint32_t i = 0; i < body->insns.count; i++) {
        const struct insn *insn = &body->insns.items[i];
        if (!loops->nodes[i].visited || (i == body->entry && i != loops->requests->entry))
            continue;
        if (insn->target != NO_INSN)
            add_edge(loops, i, insn->target, i, AT_TAKEN);
        if (i + 1 < body->insns.count && body_falls_into(body, i + 1))
            add_edge(loops, i, i + 1, insn_can_move(insn) ? i : i + 1,
                     insn_can_move(insn) ? AT_AFTER : AT_OUTSIDE_ENTRY);
    }
}

void probe_requests_add_loops(struct probe_requests *requests, const struct body *body)
{
    struct loops loops = {
        .body = body, .requests = requests, .nodes = NEW_ARRAY(struct node, body->insns.count)};
    for (size_t i = 0; i < body->insns.count; i++)
        loops.nodes[i].header = NO_INSN;
    walk(&loops);
    add_regions(&loops);
    add_edges(&loops);
    free(loops.nodes);
    VEC_FREE(loops.path);
    VEC_FREE(loops.pending);
}
