// The wait-for graph of a job. A vertex needs all the vertices that its edges lead to, or any one.
//
// Threads have the vertices with their own numbers. Further ones stand for a process, for the
// members that a collective lacks, and so on, which keeps the graph as small as the job.
#pragma once
#include "analysis/hangs/rank_waits.h"
#include "analysis/status/groups.h"

enum vertex_kind {
    VERTEX_THREAD,
    VERTEX_CHOICE,   // of a process's threads, or a group's members
    VERTEX_DEAD_END, // the edge that leads here says why: what it needs has gone, or is unknown
    VERTEX_MOVING,   // a rank that still communicates
};

struct edge {
    uint32_t to;
    uint32_t rank_wait;               // in the graph's list, or 0
    const struct wait_target *target; // or NULL
};

struct vertex {
    enum vertex_kind kind;
    bool needs_any;
    bool is_hopeless; // of a dead end: it is certain never to release anybody
    uint32_t process; // of a dead end, if it is one
    uint32_t first_edge, edge_count;
    uint64_t waited_ns; // of a thread that waits for others
    // What wait_graph_solve finds.
    bool is_served;     // it depends on what moves, or on the user, and so is not stuck
    bool is_released;   // it would go on if all threads that wait for nobody did
    uint32_t next_edge; // plus one: the one to follow to the cause; 0 at an end
    uint32_t end;       // where those edges lead: an end, or one vertex of their cycle
    bool is_in_cycle;
};

struct wait_graph {
    struct job *job;
    uint64_t quiet_ns; // a rank that has completed no call for so long does not move
    VEC(struct vertex) vertices;
    VEC(struct edge) edges;
    VEC(struct rank_wait) rank_waits;
};

void wait_graph_build(struct wait_graph *graph, struct job *job, uint64_t quiet_ns);
void wait_graph_solve(struct wait_graph *graph);
void wait_graph_free(struct wait_graph *graph);

// NULL at an end.
static inline const struct edge *wait_graph_next(const struct wait_graph *graph, uint32_t vertex)
{
    uint32_t next = graph->vertices.items[vertex].next_edge;
    return next ? &graph->edges.items[next - 1] : NULL;
}

// A wait for one of the job's threads that does not say which, such as that of an idle worker.
static inline bool state_is_parked(const struct thread_state *state)
{
    return state->kind == WAIT_CONDITION || state->kind == WAIT_SEMAPHORE ||
           state->kind == WAIT_FUTEX || state->kind == WAIT_OMP_IDLE;
}

// Any of its threads or signal handlers may yet write, so the read itself is what to look at.
static inline bool state_reads_own_pipe(const struct thread_state *state)
{
    return state->kind == WAIT_PIPE_READ && state->targets.count == 1 &&
           state->targets.items->pid == state->pid;
}
