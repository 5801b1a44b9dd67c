#include "analysis/hangs/graph.h"

// A thread's state is read in pieces, and nodes' at different moments, so a younger wait may have
// ended already.
#define SETTLED_NS (500 * NS_PER_MS)

// What a vertex of the kind VERTEX_CHOICE stands for. A process can end a wait by any of its
// threads, but one that only ticks on beside the others, such as a heartbeat, will not.
enum choice {
    CHOICE_ANY_THREAD,  // but idle workers
    CHOICE_BUSY_THREAD, // the main thread, and those that compute or wait for somebody
    CHOICE_CALLER,      // the threads that communicate
    CHOICE_MAIN_CALLER, // those that a main thread waits for: ranks run one program, as a rule
    CHOICE_ABSENT,      // all the members of a group that are furthest behind
    CHOICE_ANY_MEMBER,
    CHOICE_GONE,
};

struct pending_choice {
    uint32_t vertex, subject;
    enum choice choice;
    bool for_main;
};

struct builder {
    struct wait_graph *graph;
    struct job *job;
    struct open_messages messages;
    struct rank_waits waits;
    struct map choices;
    VEC(struct pending_choice) pending;
    uint32_t unknown, hopeless, moving;
};

static uint32_t add_vertex(struct wait_graph *graph, struct vertex vertex)
{
    VEC_PUSH(graph->vertices, vertex);
    return (uint32_t)graph->vertices.count - 1;
}

// A vertex's edges must be added one after the other.
static void add_edge(struct wait_graph *graph, uint32_t from, struct edge edge)
{
    struct vertex *vertex = &graph->vertices.items[from];
    if (!vertex->edge_count++)
        vertex->first_edge = (uint32_t)graph->edges.count;
    VEC_PUSH(graph->edges, edge);
}

static uint32_t vertex_of_choice(struct builder *builder, enum choice choice, uint32_t subject,
                                 bool for_main)
{
    uint64_t key = key_pair(subject, choice << 1 | for_main);
    uint32_t vertex = (uint32_t)map_get(&builder->choices, key);
    if (vertex)
        return vertex;
    vertex = add_vertex(
        builder->graph,
        choice == CHOICE_GONE
            ? (struct vertex){.kind = VERTEX_DEAD_END,
                              .is_hopeless = !builder->job->processes.items[subject].is_unreachable,
                              .process = subject}
            : (struct vertex){.kind = VERTEX_CHOICE, .needs_any = choice != CHOICE_ABSENT});
    map_put(&builder->choices, key, vertex);
    if (choice != CHOICE_GONE)
        VEC_PUSH(builder->pending,
                 {.vertex = vertex, .subject = subject, .choice = choice, .for_main = for_main});
    return vertex;
}

static bool has_left_mpi(const struct job *job, const struct job_process *process)
{
    for (uint32_t i = 0; process->has_finalized && i < process->thread_count; i++)
        if (wait_is_for_ranks(job_state_of(job, process->first_thread + i)->kind))
            return false;
    return process->has_finalized;
}

static uint32_t vertex_of_rank(struct builder *builder, uint32_t id, bool for_main)
{
    const struct job_process *process = &builder->job->processes.items[id];
    if (!id)
        return builder->unknown;
    if (process->is_gone || process->is_unreachable || has_left_mpi(builder->job, process))
        return vertex_of_choice(builder, CHOICE_GONE, id, false);
    return vertex_of_choice(builder, for_main ? CHOICE_MAIN_CALLER : CHOICE_CALLER, id, false);
}

static uint32_t vertex_of_cause(struct builder *builder, const struct rank_wait *wait,
                                bool for_main)
{
    switch (wait->cause) {
    case CAUSE_PEER:
        return vertex_of_rank(builder, wait->process, for_main);
    case CAUSE_ANY_PEER:
        return vertex_of_choice(builder, CHOICE_ANY_MEMBER, wait->group, for_main);
    case CAUSE_ABSENT:
        return vertex_of_choice(builder, CHOICE_ABSENT, wait->group, for_main);
    case CAUSE_GONE:
        return vertex_of_rank(builder, *builder->job->groups.items[wait->group].gone.items,
                              for_main);
    case CAUSE_MISMATCH:
        return builder->hopeless;
    default:
        return builder->unknown;
    }
}

static uint32_t vertex_of_target(struct builder *builder, uint32_t waiter,
                                 const struct wait_target *target)
{
    const struct job *job = builder->job;
    const struct snapshot *node = job_process_of(job, waiter)->node;
    enum wait_kind kind = job_state_of(job, waiter)->kind;
    // Another thread may unlock a mutex, but a join of a thread that has ended is about to return.
    if (target->has_ended)
        return target->role == TARGET_ENDING ? builder->moving : builder->hopeless;
    uint32_t found = target->tid ? job_find_thread(job, node, target->pid, target->tid)
                                 : job_find_process(job, node, target->pid);
    if (!found)
        return target->role == TARGET_ENDING ? builder->moving : builder->unknown;
    if (target->tid)
        return found;
    return vertex_of_choice(
        builder, kind == WAIT_PIPE_READ ? CHOICE_ANY_THREAD : CHOICE_BUSY_THREAD, found, false);
}

static void add_thread_edges(struct builder *builder, uint32_t id)
{
    struct wait_graph *graph = builder->graph;
    const struct job *job = builder->job;
    const struct thread_state *state = job_state_of(job, id);
    const struct job_process *process = job_process_of(job, id);
    if (state->activity == THREAD_STOPPED || process->is_unreachable)
        return;
    uint64_t waited_ns = wait_is_for_track(state->kind) ? job_age_ns(job, id, state->since_ns) : 0;
    bool needs_any = state->flags & STATE_NEEDS_ANY;
    VEC_EACH (target, state->targets)
        if (target->pid && waited_ns >= SETTLED_NS && !state_reads_own_pipe(state))
            add_edge(graph, id,
                     (struct edge){.to = vertex_of_target(builder, id, target), .target = target});
    // Whatever else it waits for may be why its work is not queued on other ranks' GPUs either.
    if (!graph->vertices.items[id].edge_count) {
        rank_waits_of(&builder->waits, builder->job, &builder->messages, id);
        needs_any = builder->waits.needs_any;
        VEC_EACH (wait, builder->waits.items) {
            uint64_t age_ns = job_age_ns(job, id, wait->since_ns);
            if (age_ns < SETTLED_NS)
                continue;
            waited_ns = graph->vertices.items[id].edge_count ? MAX(waited_ns, age_ns) : age_ns;
            VEC_PUSH(graph->rank_waits, *wait);
            add_edge(graph, id,
                     (struct edge){.to = vertex_of_cause(builder, wait, id == process->main_thread),
                                   .rank_wait = (uint32_t)graph->rank_waits.count - 1});
        }
    }
    graph->vertices.items[id].needs_any = needs_any;
    graph->vertices.items[id].waited_ns = waited_ns;
}

static bool moves(const struct wait_graph *graph, uint32_t thread)
{
    uint64_t completed_ns = graph->job->threads.items[thread].completed_ns;
    return completed_ns && job_age_ns(graph->job, thread, completed_ns) < graph->quiet_ns;
}

static bool is_busy(const struct wait_graph *graph, uint32_t thread)
{
    const struct thread_state *state = job_state_of(graph->job, thread);
    return state_computes(state) || graph->vertices.items[thread].edge_count ||
           state->flags & STATE_AWAITS_INPUT;
}

static bool communicates(const struct job *job, uint32_t id)
{
    const struct job_thread *thread = &job->threads.items[id];
    return thread->completed_ns || thread->need_count;
}

static void add_thread_choice(struct builder *builder, const struct pending_choice *choice,
                              uint32_t thread)
{
    bool is_of_ranks = choice->choice == CHOICE_CALLER || choice->choice == CHOICE_MAIN_CALLER;
    add_edge(builder->graph, choice->vertex,
             (struct edge){.to = is_of_ranks && moves(builder->graph, thread) ? builder->moving
                                                                              : thread});
}

// The first edge is the one to blame, if no other tells more.
static void add_threads_of_process(struct builder *builder, const struct pending_choice *choice)
{
    const struct wait_graph *graph = builder->graph;
    const struct job *job = builder->job;
    const struct job_process *process = &job->processes.items[choice->subject];
    uint32_t main = process->main_thread;
    bool is_of_ranks = choice->choice == CHOICE_CALLER || choice->choice == CHOICE_MAIN_CALLER,
         has_main = main && job_state_of(job, main)->activity != THREAD_ENDED,
         main_leads =
             has_main &&
             (!is_of_ranks || (choice->choice == CHOICE_MAIN_CALLER && communicates(job, main)));
    if (main_leads)
        add_thread_choice(builder, choice, main);
    for (uint32_t id = process->first_thread; id < process->first_thread + process->thread_count;
         id++) {
        const struct thread_state *state = job_state_of(job, id);
        bool counts = is_of_ranks ? communicates(job, id) && !(main_leads && moves(graph, id))
                      : choice->choice == CHOICE_ANY_THREAD
                          ? !state_is_parked(state) || state->flags & STATE_HAS_TIMEOUT
                          : is_busy(graph, id);
        if (id != main && counts && state->activity != THREAD_ENDED)
            add_thread_choice(builder, choice, id);
    }
    bool is_empty = !graph->vertices.items[choice->vertex].edge_count;
    if (has_main && !main_leads && (is_empty || communicates(job, main) || is_busy(graph, main)))
        add_thread_choice(builder, choice, main);
    else if (is_empty)
        add_edge(builder->graph, choice->vertex, (struct edge){.to = builder->unknown});
}

static void add_members(struct builder *builder, const struct pending_choice *choice)
{
    const struct job_group *group = job_settle_group(builder->job, choice->subject);
    if (choice->choice == CHOICE_ABSENT) {
        VEC_EACH (process, group->behind)
            add_edge(builder->graph, choice->vertex,
                     (struct edge){.to = vertex_of_rank(builder, *process, choice->for_main)});
        return;
    }
    VEC_EACH (member, group->members)
        add_edge(builder->graph, choice->vertex,
                 (struct edge){.to = vertex_of_rank(builder, member->process, choice->for_main)});
    if (group->unknown_count || !group->members.count)
        add_edge(builder->graph, choice->vertex, (struct edge){.to = builder->unknown});
}

void wait_graph_build(struct wait_graph *graph, struct job *job, uint64_t quiet_ns)
{
    *graph = (struct wait_graph){.job = job, .quiet_ns = quiet_ns};
    struct builder builder = {.graph = graph, .job = job};
    open_messages_list(&builder.messages, job);
    VEC_REACH(graph->vertices, job->threads.count - 1);
    VEC_ADD(graph->rank_waits);
    builder.unknown = add_vertex(graph, (struct vertex){.kind = VERTEX_DEAD_END});
    builder.hopeless =
        add_vertex(graph, (struct vertex){.kind = VERTEX_DEAD_END, .is_hopeless = true});
    builder.moving = add_vertex(graph, (struct vertex){.kind = VERTEX_MOVING});
    for (uint32_t id = 1; id < job->threads.count; id++)
        add_thread_edges(&builder, id);
    for (size_t i = 0; i < builder.pending.count; i++) {
        struct pending_choice choice = builder.pending.items[i];
        if (choice.choice == CHOICE_ABSENT || choice.choice == CHOICE_ANY_MEMBER)
            add_members(&builder, &choice);
        else
            add_threads_of_process(&builder, &choice);
    }
    open_messages_free(&builder.messages);
    VEC_FREE(builder.waits.items);
    map_free(&builder.choices);
    VEC_FREE(builder.pending);
}

void wait_graph_free(struct wait_graph *graph)
{
    VEC_FREE(graph->vertices);
    VEC_FREE(graph->edges);
    VEC_FREE(graph->rank_waits);
}
