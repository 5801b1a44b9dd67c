#include "sources/mpi/open_calls.h"

#define PERIOD_MS 20
// Enough for a loop that tests its requests one by one.
#define POLLS_PER_PERIOD 32
// Beyond so many needs, finding the repeated ones would take too long.
#define MOST_COMPARED_NEEDS 64
// A loop that sleeps between its polls is on the CPU for less than this part of the time.
#define SLEEPING_LOOP_SHARE 10

// A thread that computes, and polls now and then, does not wait.
static void begin_period(struct mpi_call *call, struct poll_loop *loop, const struct poll_run *run)
{
    uint64_t cpu_ns = sys_clock_ns(CLOCK_THREAD_CPUTIME_ID),
             cpu_ticks = (cpu_ns - loop->period_cpu_ns) / NS_PER_US * agent.options.ticks_per_ms /
                         (NS_PER_MS / NS_PER_US);
    uint32_t waits_ended = this_thread_session->wait_state->waits_ended;
    bool has_spun = run->start_ticks && run->start_ticks < call->ticks - agent.options.ticks_per_ms,
         has_slept = waits_ended != loop->waits_ended &&
                     cpu_ticks * SLEEPING_LOOP_SHARE < call->ticks - loop->period_ticks;
    if (!has_spun && !has_slept)
        open_call_end(call->open);
    loop->period_ticks = call->ticks;
    loop->period_cpu_ns = cpu_ns;
    loop->waits_ended = waits_ended;
    loop->polls = 0;
}

static bool is_same(const struct wire_need *a, const struct wire_need *b)
{
    return a->group == b->group && a->kind == b->kind && a->peer == b->peer && a->tag == b->tag &&
           a->number == b->number;
}

// Drops those of the new needs that are among the first `old_count`.
static void drop_repeated(struct open_call *open, uint32_t old_count)
{
    uint32_t kept = old_count;
    for (uint32_t i = old_count; i < open->count; i++) {
        bool is_new = true;
        for (uint32_t j = 0; j < old_count && is_new; j++)
            is_new = !is_same(&open->needs[i], &open->needs[j]);
        if (is_new)
            open->needs[kept++] = open->needs[i];
    }
    open->count = kept;
}

void mpi_publish_poll(struct mpi_call *call, const struct transfer *transfer,
                      struct poll_loop *loop, const struct poll_run *run)
{
    struct open_call *open = call->open;
    uint64_t period_ticks = PERIOD_MS * agent.options.ticks_per_ms;
    if (call->ticks >= loop->period_ticks + period_ticks)
        begin_period(call, loop, run);
    if (++loop->polls >= POLLS_PER_PERIOD)
        loop->due_ticks = loop->period_ticks + period_ticks;
    uint32_t old_count = open->count;
    if (old_count <= MOST_COMPARED_NEEDS) {
        mpi_add_needs(call, transfer);
        drop_repeated(open, old_count);
    }
    uint64_t since_ticks = open->shared->since_ticks;
    open->shared->polled_ticks = call->ticks;
    open_call_begin(open, call->name, true, since_ticks ? since_ticks : call->ticks);
}

void mpi_publish_start(struct mpi_call *call)
{
    struct published_group job = {.shared = NULL, .ref = 0};
    struct wire_group *shared = group_publish(&job);
    shared->flags = GROUP_IS_WORLD;
    shared->rank = shared->size = 0;
    STORE(shared->id, mpi_job_hash());
    // Some ranks may call MPI_Init and others MPI_Init_thread.
    group_enter(&job, 1, (struct wire_collective){.name = 0, .root = -1, .count = 0});
    open_call_need(call->open,
                   (struct wire_need){
                       .group = job.ref, .kind = NEED_COLLECTIVE, .peer = PEER_ANY, .number = 1});
    open_call_begin(call->open, call->name, false, call->ticks);
}
