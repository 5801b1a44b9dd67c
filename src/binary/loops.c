// Finds a function's loops, and wishes for probes on the edges into and out of them.
//
// One depth-first walk gives each step the header of its innermost loop, irreducible loops included
// (Wei, Mao, Zou and Chen, "A New Algorithm for Identifying Loops in Decompilation", 2007).
#include "binary/wishes.h"

struct node {
    uint32_t header; // of the innermost loop around it, not counting one that it heads; or NO_STEP
    uint32_t depth;  // on the walk's present path; 0 if it is not on it
    uint32_t region; // of the loop that it heads
    uint32_t back_edge;
    bool visited, is_header;
};

struct visit {
    uint32_t step;
    size_t first_pending; // its successors lie from here to the end of `pending`
};

struct loops {
    const struct body *body;
    struct wishes *wishes;
    struct node *nodes;
    VEC(struct visit) path;
    id_vec pending;
};

static void add_successors(struct loops *loops, uint32_t index)
{
    const struct body *body = loops->body;
    const struct step *step = &body->steps.items[index];
    if (step->target != NO_STEP)
        VEC_PUSH(loops->pending, step->target);
    if (index + 1 < body->steps.count && body_falls_into(body, index + 1))
        VEC_PUSH(loops->pending, index + 1);
    for (uint32_t part = body->range; step->table && part != NO_RANGE;
         part = body->survey->facts[part].next_part)
        VEC_EACH (edge, body->survey->facts[part].edges)
            if (edge->table == step->table && body_step_at(body, edge->target) != NO_STEP)
                VEC_PUSH(loops->pending, body_step_at(body, edge->target));
}

// Weaves `header` into the chain of loops around a step, which is ordered by depth on the path.
static void put_in_loop(struct node *nodes, uint32_t step, uint32_t header)
{
    if (step == header || header == NO_STEP)
        return;
    while (nodes[step].header != NO_STEP) {
        uint32_t present = nodes[step].header;
        if (present == header)
            return;
        if (nodes[present].depth < nodes[header].depth) {
            nodes[step].header = header;
            step = header;
            header = present;
        } else {
            step = present;
        }
    }
    nodes[step].header = header;
}

static void begin_visit(struct loops *loops, uint32_t step)
{
    VEC_PUSH(loops->path, {step, loops->pending.count});
    loops->nodes[step].visited = true;
    loops->nodes[step].depth = (uint32_t)loops->path.count;
    add_successors(loops, step);
}

static void meet_again(struct node *nodes, uint32_t from, uint32_t to)
{
    if (nodes[to].depth) {
        nodes[to].back_edge = nodes[to].is_header ? MAX(nodes[to].back_edge, from) : from;
        nodes[to].is_header = true;
    }
    while (to != NO_STEP && !nodes[to].depth)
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
                meet_again(loops->nodes, visit.step, next);
            else
                begin_visit(loops, next);
            continue;
        }
        loops->nodes[visit.step].depth = 0;
        if (--loops->path.count)
            put_in_loop(loops->nodes, VEC_LAST(loops->path).step, loops->nodes[visit.step].header);
    }
}

static uint32_t innermost_loop(const struct loops *loops, uint32_t step)
{
    return step == NO_STEP || loops->nodes[step].is_header ? step : loops->nodes[step].header;
}

static bool is_in_loop(const struct loops *loops, uint32_t step, uint32_t header)
{
    while (step != NO_STEP && step != header)
        step = loops->nodes[step].header;
    return step == header;
}

static void add_regions(struct loops *loops)
{
    struct wishes *wishes = loops->wishes;
    const struct body *body = loops->body;
    for (uint32_t header = 0; header < body->steps.count; header++) {
        if (!loops->nodes[header].is_header)
            continue;
        // The walk may close the loop by falling into the header; the branch before that has its
        // line.
        uint32_t repeat = loops->nodes[header].back_edge;
        struct region region = {SUBJECT_LOOP, body->steps.items[repeat].code.address,
                                (uint32_t)wishes->spans.count};
        for (uint32_t i = 0; i < body->steps.count; i++) {
            const struct instruction *code = &body->steps.items[i].code;
            if (!is_in_loop(loops, i, header))
                continue;
            if (!region.span_count || VEC_LAST(wishes->spans).end != code->address) {
                VEC_PUSH(wishes->spans, {code->address});
                region.span_count++;
            }
            VEC_LAST(wishes->spans).end = instruction_end(code);
        }
        VEC_PUSH(wishes->regions, region);
        loops->nodes[header].region = (uint32_t)wishes->regions.count;
    }
}

// Outer loops are entered first.
static void add_entries(struct loops *loops, uint32_t from, uint32_t header, struct wish wish)
{
    if (header == NO_STEP || is_in_loop(loops, from, header))
        return;
    add_entries(loops, from, loops->nodes[header].header, wish);
    wish.region = loops->nodes[header].region;
    wish.role = PROBE_ENTER;
    wishes_add(loops->wishes, wish);
}

static void add_edge(struct loops *loops, uint32_t from, uint32_t to, uint32_t step,
                     enum probe_spot spot)
{
    struct wish wish = {
        .step = step, .spot = (uint8_t)spot, .role = PROBE_EXIT, .is_optional = true};
    for (uint32_t header = innermost_loop(loops, from);
         header != NO_STEP && !is_in_loop(loops, to, header);
         header = loops->nodes[header].header) {
        wish.region = loops->nodes[header].region;
        wishes_add(loops->wishes, wish);
    }
    add_entries(loops, from, innermost_loop(loops, to), wish);
}

// A loop that is left through a jump table or an exception ends with its function, or when it is
// entered again.
static void add_edges(struct loops *loops)
{
    const struct body *body = loops->body;
    add_edge(loops, NO_STEP, loops->wishes->entry, loops->wishes->entry, SPOT_OUTER);
    for (uint32_t i = 0; i < body->steps.count; i++) {
        const struct step *step = &body->steps.items[i];
        if (!loops->nodes[i].visited || (i == body->entry && i != loops->wishes->entry))
            continue;
        if (step->target != NO_STEP)
            add_edge(loops, i, step->target, i, SPOT_TAKEN);
        if (i + 1 < body->steps.count && body_falls_into(body, i + 1))
            add_edge(loops, i, i + 1, step_can_move(step) ? i : i + 1,
                     step_can_move(step) ? SPOT_AFTER : SPOT_OUTER);
    }
}

void wishes_add_loops(struct wishes *wishes, const struct body *body)
{
    struct loops loops = {body, wishes, NEW_ARRAY(struct node, body->steps.count)};
    for (size_t i = 0; i < body->steps.count; i++)
        loops.nodes[i].header = NO_STEP;
    walk(&loops);
    add_regions(&loops);
    add_edges(&loops);
    free(loops.nodes);
    VEC_FREE(loops.path);
    VEC_FREE(loops.pending);
}
