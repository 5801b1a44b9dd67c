// Where a vertex needs any one of several, a cycle proves nothing. So those that wait for nobody
// are released, and then again and again those whose needs are met; the rest can never go on.
#include "analysis/hangs/graph.h"

// The edges that lead to each vertex.
struct arrivals {
    uint32_t *firsts; // by vertex, into the next two; one more at the end
    uint32_t *vertices, *edges;
};

static void arrivals_free(struct arrivals *arrivals)
{
    free(arrivals->firsts);
    free(arrivals->vertices);
    free(arrivals->edges);
}

static struct arrivals arrivals_list(const struct wait_graph *graph)
{
    struct arrivals arrivals = {.firsts = NEW_ARRAY(uint32_t, graph->vertices.count + 2),
                                .vertices = NEW_ARRAY(uint32_t, graph->edges.count + 1),
                                .edges = NEW_ARRAY(uint32_t, graph->edges.count + 1)};
    VEC_EACH (edge, graph->edges)
        arrivals.firsts[edge->to + 2]++;
    for (size_t i = 2; i < graph->vertices.count + 2; i++)
        arrivals.firsts[i] += arrivals.firsts[i - 1];
    VEC_EACH (vertex, graph->vertices) {
        for (uint32_t edge = vertex->first_edge; edge < vertex->first_edge + vertex->edge_count;
             edge++) {
            uint32_t place = arrivals.firsts[graph->edges.items[edge].to + 1]++;
            arrivals.vertices[place] = (uint32_t)(vertex - graph->vertices.items);
            arrivals.edges[place] = edge;
        }
    }
    return arrivals;
}

// Marks every vertex whose needs are met by those that are marked. The edge that did it becomes
// its next.
static void spread(struct wait_graph *graph, const struct arrivals *arrivals, bool *marks)
{
    SCOPED_MEMORY uint32_t *met = NEW_ARRAY(uint32_t, graph->vertices.count);
    id_vec queue = {0};
    for (uint32_t id = 0; id < graph->vertices.count; id++)
        if (marks[id])
            VEC_PUSH(queue, id);
    for (size_t i = 0; i < queue.count; i++) {
        uint32_t to = queue.items[i];
        for (uint32_t place = arrivals->firsts[to]; place < arrivals->firsts[to + 1]; place++) {
            uint32_t id = arrivals->vertices[place];
            struct vertex *vertex = &graph->vertices.items[id];
            if (marks[id] || (++met[id] < vertex->edge_count && !vertex->needs_any))
                continue;
            marks[id] = true;
            vertex->next_edge = arrivals->edges[place] + 1;
            VEC_PUSH(queue, id);
        }
    }
    VEC_FREE(queue);
}

// The first edges, as far as a thread, and then one more.
static bool leads_straight_back(const struct wait_graph *graph, uint32_t from, uint32_t id)
{
    const struct vertex *vertex = &graph->vertices.items[id];
    while (vertex->kind == VERTEX_CHOICE && vertex->edge_count)
        vertex = &graph->vertices.items[graph->edges.items[vertex->first_edge].to];
    return vertex->edge_count && graph->edges.items[vertex->first_edge].to == from;
}

// What can never go on is a surer cause than what might. A rank that waits for any member of its
// group is itself one of them, and the least telling.
static void choose_next(const struct wait_graph *graph, struct vertex *vertex)
{
    uint32_t id = (uint32_t)(vertex - graph->vertices.items);
    int best = -1;
    for (uint32_t i = vertex->first_edge; i < vertex->first_edge + vertex->edge_count; i++) {
        uint32_t to = graph->edges.items[i].to;
        const struct vertex *other = &graph->vertices.items[to];
        int score = 4 * !other->is_served + 2 * !other->is_released +
                    !(vertex->needs_any && leads_straight_back(graph, id, to));
        if (score > best)
            vertex->next_edge = i + 1;
        best = MAX(best, score);
    }
}

static void find_ends(struct wait_graph *graph)
{
    struct vertex *vertices = graph->vertices.items;
    SCOPED_MEMORY bool *is_seen = NEW_ARRAY(bool, graph->vertices.count);
    id_vec path = {0};
    for (uint32_t first = 1; first < graph->vertices.count; first++) {
        uint32_t id = first;
        for (path.count = 0; !EXCHANGE(is_seen[id], true) && vertices[id].next_edge;
             id = wait_graph_next(graph, id)->to)
            VEC_PUSH(path, id);
        if (!vertices[id].end) {
            vertices[id].end = id;
            for (uint32_t at = id; vertices[at].next_edge && !vertices[at].is_in_cycle;
                 at = wait_graph_next(graph, at)->to)
                vertices[at].is_in_cycle = true;
        }
        VEC_EACH (passed, path)
            vertices[*passed].end = vertices[id].end;
    }
    VEC_FREE(path);
}

void wait_graph_solve(struct wait_graph *graph)
{
    SCOPED(arrivals_free) struct arrivals arrivals = arrivals_list(graph);
    SCOPED_MEMORY bool *served = NEW_ARRAY(bool, graph->vertices.count);
    SCOPED_MEMORY bool *released = NEW_ARRAY(bool, graph->vertices.count);
    for (uint32_t id = 1; id < graph->vertices.count; id++) {
        const struct vertex *vertex = &graph->vertices.items[id];
        served[id] = vertex->kind == VERTEX_MOVING ||
                     (vertex->kind == VERTEX_THREAD && !vertex->edge_count &&
                      job_state_of(graph->job, id)->flags & STATE_AWAITS_INPUT);
        released[id] = !vertex->edge_count && !vertex->is_hopeless;
    }
    spread(graph, &arrivals, served);
    spread(graph, &arrivals, released);
    VEC_EACH (vertex, graph->vertices) {
        vertex->is_served = served[vertex - graph->vertices.items];
        vertex->is_released = released[vertex - graph->vertices.items];
    }
    VEC_EACH (vertex, graph->vertices)
        if (!vertex->is_released || !vertex->needs_any)
            choose_next(graph, vertex);
    find_ends(graph);
}
