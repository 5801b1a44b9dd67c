#include "analysis/hangs/judge.h"

#include "analysis/hangs/chain.h"
#include "bare/text.h"

// Without --hang-after to go by, a wait is notable from a second on. In a long run it must be a
// twentieth of it, or a minute: a time limit may well fall into a checkpoint.
#define LEAST_NOTABLE_NS NS_PER_S
#define NOTABLE_PART_OF_RUN 20
#define SURELY_NOTABLE_NS (60 * NS_PER_S)

struct judge {
    struct job job;
    struct wait_graph graph;
    uint64_t least_ns;
    bool nobody_can_wake;
    bool *computes; // by process
    bool *is_stuck; // by thread
    bool *is_sure;  // by end: its cycle has no wait that ends by itself
};

uint64_t hang_least_notable_ns(const snapshot_vec *nodes)
{
    uint64_t ns = LEAST_NOTABLE_NS;
    VEC_EACH (node, *nodes) {
        ns =
            MAX(ns, MIN(excess(node->ns, node->start_ns) / NOTABLE_PART_OF_RUN, SURELY_NOTABLE_NS));
        VEC_EACH (source, node->sources)
            if (source->kind == SOURCE_LONGEST_WAIT)
                ns = MAX(ns, TIMES_THE_LONGEST_WAIT * source->number);
    }
    return ns;
}

static bool has_own_code(const struct job *job, uint32_t thread)
{
    shown_frame_vec frames = {0};
    state_frames(job_process_of(job, thread)->node, job_state_of(job, thread), &frames);
    bool has = frames.count && frames_site(&frames)->relevance >= RELEVANCE_OWN;
    VEC_FREE(frames);
    return has;
}

// The main thread of a server in Python waits so until a signal's handler tells it to stop.
static bool may_await_signal(const struct thread_state *state)
{
    return state->tid == state->pid && text_equal(state->call, "Event.wait");
}

// A single thread that is parked for ever is how a program waits for a signal.
static bool is_nobody_left_to_wake(const struct judge *judge)
{
    const struct job *job = &judge->job;
    for (uint32_t id = 1; id < job->threads.count; id++) {
        const struct thread_state *state = job_state_of(job, id);
        const struct vertex *vertex = &judge->graph.vertices.items[id];
        if (state->activity != THREAD_ENDED &&
            (vertex->waited_ns < judge->least_ns || state->flags & STATE_HAS_TIMEOUT ||
             may_await_signal(state) ||
             !(vertex->edge_count || state->targets.count || state_is_parked(state))))
            return false;
    }
    unsigned own_waits = 0;
    for (uint32_t id = 1; id < job->threads.count && own_waits < 2; id++) {
        const struct thread_state *state = job_state_of(job, id);
        own_waits +=
            (state->kind == WAIT_JOIN || state->kind == WAIT_PIPE_READ || state_is_parked(state)) &&
            has_own_code(job, id);
    }
    return own_waits >= 2;
}

// A listener or a worker may wait for ever, while its process gets on with other things.
static bool holds_up_process(const struct judge *judge, uint32_t id)
{
    const struct job *job = &judge->job;
    uint32_t main = job_process_of(job, id)->main_thread;
    return id == main || (!judge->computes[job->threads.items[id].process] &&
                          (job_state_of(job, main)->activity == THREAD_ENDED ||
                           judge->graph.vertices.items[main].waited_ns >= judge->least_ns));
}

// In one call, on a file or a named pipe. What reads a socket or its standard input may be idle.
static bool is_stuck_on_file(const struct judge *judge, uint32_t id)
{
    const struct thread_state *state = job_state_of(&judge->job, id);
    return job_age_ns(&judge->job, id, state->since_ns) >= judge->least_ns &&
           *state->object == '/' && !text_after(state->object, "/dev/") &&
           (state->kind == WAIT_STORAGE || state->kind == WAIT_PIPE_READ ||
            state->kind == WAIT_PIPE_WRITE);
}

static bool waits_for_ranks(const struct wait_graph *graph, uint32_t id)
{
    const struct edge *next = wait_graph_next(graph, id);
    return (next && next->rank_wait) || wait_is_for_ranks(job_state_of(graph->job, id)->kind);
}

static bool is_stuck(const struct judge *judge, uint32_t id)
{
    const struct wait_graph *graph = &judge->graph;
    const struct vertex *vertex = &graph->vertices.items[id],
                        *end = &graph->vertices.items[vertex->end];
    const struct thread_state *state = job_state_of(&judge->job, id),
                              *root = end->kind == VERTEX_THREAD
                                          ? job_state_of(&judge->job, vertex->end)
                                          : NULL;
    if (vertex->is_served || vertex->waited_ns < judge->least_ns)
        return false;
    if (end->is_in_cycle && vertex->is_in_cycle && judge->is_sure[vertex->end])
        return true;
    // A job's start is slow by its nature, unless some rank is to blame.
    if (!root && !end->is_hopeless && text_after(state->call, "MPI_Init"))
        return vertex->waited_ns >= SURELY_NOTABLE_NS;
    if (waits_for_ranks(graph, id)) {
        // A GPU waits whatever the thread that has queued its work does, and so do later ones.
        bool is_queued = !wait_is_for_ranks(state->kind);
        return is_queued || holds_up_process(judge, id);
    }
    switch (state->kind) {
    case WAIT_MUTEX:
    case WAIT_RWLOCK:
    case WAIT_SPINLOCK:
        // The workers of a server take turns to wait for its next request.
        if (root && root->kind == WAIT_SOCKET_READ && state->tid != state->pid)
            return false;
        return vertex->edge_count || holds_up_process(judge, id);
    case WAIT_GIL:
    case WAIT_OMP_BARRIER:
    case WAIT_OMP_LOCK:
    case WAIT_OMP_TASK:
        return vertex->edge_count;
    case WAIT_BARRIER:
        return holds_up_process(judge, id);
    case WAIT_PIPE_WRITE:
    case WAIT_FILE_LOCK:
        // These are how one process is meant to wait until another has done its work.
        return root && vertex->end != id && !end->is_in_cycle && root->activity != THREAD_RUNNING &&
               (root->kind == WAIT_SLEEP ||
                job_age_ns(&judge->job, vertex->end, root->since_ns) >= judge->least_ns) &&
               holds_up_process(judge, id);
    case WAIT_PIPE_READ:
        // Anybody may yet open a named pipe, and a poll of a pipe is how signals are awaited.
        return state_reads_own_pipe(state) && job_process_of(&judge->job, id)->thread_count == 1 &&
               text_after(state->call, "read") && text_after(state->object, "pipe:");
    case WAIT_JOIN:
        return judge->nobody_can_wake ||
               (root && vertex->end != id && is_stuck_on_file(judge, vertex->end) &&
                holds_up_process(judge, id));
    default:
        return judge->nobody_can_wake && state_is_parked(state) && has_own_code(&judge->job, id);
    }
}

static void mark_stuck(struct judge *judge)
{
    const struct job *job = &judge->job;
    const struct vertex *vertices = judge->graph.vertices.items;
    memset(judge->is_sure, true, judge->graph.vertices.count);
    for (uint32_t id = 1; id < job->threads.count; id++) {
        const struct thread_state *state = job_state_of(job, id);
        judge->computes[job->threads.items[id].process] |= state_computes(state);
        if (vertices[id].is_in_cycle && state->flags & STATE_HAS_TIMEOUT &&
            !wait_should_be_short(state->kind))
            judge->is_sure[vertices[id].end] = false;
    }
    judge->nobody_can_wake = is_nobody_left_to_wake(judge);
    for (uint32_t id = 1; id < job->threads.count; id++)
        judge->is_stuck[id] = is_stuck(judge, id);
}

// Dead ends are shared by waits that have nothing to do with each other, but then any will do.
static uint32_t choose_end(const struct judge *judge)
{
    const struct vertex *vertices = judge->graph.vertices.items;
    SCOPED_MEMORY uint64_t *scores = NEW_ARRAY(uint64_t, judge->graph.vertices.count);
    uint32_t best = 0;
    for (uint32_t id = 1; id < judge->job.threads.count; id++) {
        uint32_t end = vertices[id].end;
        if (!judge->is_stuck[id])
            continue;
        // What can never go on comes first, and then what has a culprit.
        scores[end] =
            (scores[end] + 1) |
            key_pair(!vertices[end].is_released ? 2u
                                                : vertices[end].kind == VERTEX_THREAD && end != id,
                     0);
        best = scores[end] > scores[best] ? end : best;
    }
    return best;
}

// The next thread on the way from `id` to the end, or the end.
static uint32_t next_thread(const struct wait_graph *graph, uint32_t id)
{
    do
        id = wait_graph_next(graph, id)->to;
    while (graph->vertices.items[id].kind == VERTEX_CHOICE && graph->vertices.items[id].next_edge);
    return id;
}

// The chain begins with the wait that most threads share, and of those with the nearest to the end.
// For a lock in one rank that holds up the others, that is their collective.
static uint32_t choose_first(const struct judge *judge, uint32_t end)
{
    const struct wait_graph *graph = &judge->graph;
    const struct vertex *vertices = graph->vertices.items;
    SCOPED_MEMORY uint32_t *waiters = NEW_ARRAY(uint32_t, graph->vertices.count);
    for (uint32_t id = 1; id < judge->job.threads.count; id++)
        if (judge->is_stuck[id] && vertices[id].end == end && id != end)
            waiters[wait_graph_next(graph, id)->to]++;
    uint32_t first = end;
    uint64_t best = 0;
    for (uint32_t id = 1; id < judge->job.threads.count; id++) {
        if (!judge->is_stuck[id] || vertices[id].end != end || id == end)
            continue;
        uint32_t next = next_thread(graph, id);
        bool is_nearest =
            next == end || !waits_for_ranks(graph, next) || !waits_for_ranks(graph, id);
        uint64_t score =
            key_pair(waits_for_ranks(graph, id), waiters[wait_graph_next(graph, id)->to]) << 2 |
            (uint64_t)is_nearest << 1 | (next == end);
        first = score > best ? id : first;
        best = MAX(best, score);
    }
    return first;
}

static void follow(struct chain *chain, const struct judge *judge, uint32_t end)
{
    const struct wait_graph *graph = &judge->graph;
    bool is_cycle = graph->vertices.items[end].is_in_cycle;
    uint32_t id = is_cycle ? 1 : choose_first(judge, end);
    while (is_cycle &&
           !(graph->vertices.items[id].is_in_cycle && graph->vertices.items[id].end == end))
        id++;
    chain->end = is_cycle ? id : end;
    while (id != chain->end || (is_cycle && !chain->threads.count)) {
        VEC_PUSH(chain->threads, id);
        id = next_thread(graph, id);
    }
}

static void judge_free(struct judge *judge)
{
    wait_graph_free(&judge->graph);
    job_close(&judge->job);
    free(judge->computes);
    free(judge->is_stuck);
    free(judge->is_sure);
}

void hang_judge(struct verdict *verdict, const snapshot_vec *nodes, uint64_t least_ns,
                const struct snapshot *own)
{
    *verdict = (struct verdict){.kind = VERDICT_NONE};
    SCOPED(judge_free) struct judge judge = {.least_ns = least_ns};
    const struct job *job = &judge.job;
    job_open(&judge.job, nodes);
    wait_graph_build(&judge.graph, &judge.job, least_ns);
    wait_graph_solve(&judge.graph);
    judge.computes = NEW_ARRAY(bool, job->processes.count);
    judge.is_stuck = NEW_ARRAY(bool, job->threads.count);
    judge.is_sure = NEW_ARRAY(bool, judge.graph.vertices.count);
    mark_stuck(&judge);
    uint32_t end = choose_end(&judge);
    if (!end)
        return;
    struct chain chain = {.graph = &judge.graph, .nobody_can_wake = judge.nobody_can_wake};
    follow(&chain, &judge, end);
    const struct vertex *vertices = judge.graph.vertices.items;
    for (uint32_t id = 1; id < job->threads.count; id++) {
        if (!judge.is_stuck[id] || vertices[id].end != end)
            continue;
        chain.stuck_threads++;
        // Some may have waited since long before the job got stuck.
        if (!verdict->stuck_ns || vertices[id].waited_ns < verdict->stuck_ns)
            verdict->stuck_ns = vertices[id].waited_ns;
        if (job_process_of(job, id)->node == own) {
            verdict->witness_pid = job_state_of(job, id)->pid;
            verdict->witness_tid = job_state_of(job, id)->tid;
        }
    }
    verdict->start_ns = own ? excess(own->ns, verdict->stuck_ns) : 0;
    chain_describe(verdict, &chain);
    VEC_FREE(chain.threads);
}
