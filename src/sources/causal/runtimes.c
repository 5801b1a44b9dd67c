// Fits the constructs of OpenMP and Kokkos into experiments: a barrier is a wait, and the end of a
// parallel region or a kernel is a progress point.
#include "agent/events/spans.h"
#include "sources/causal/delays.h"
#include "sources/causal/progress.h"

// The tasks that a thread runs inside a barrier are no part of its wait.
static void pass_boundary(struct thread *thread, uint64_t site)
{
    delays_wait_end(site);
    if (span_innermost_kind(thread) == SPAN_SYNCHRONIZATION)
        delays_wait_begin();
    else
        delays_before_wake(site);
}

static void begin_construct(struct thread *thread, unsigned kind, arena_ref name)
{
    pass_boundary(thread, (uint64_t)kind << 32 | name);
}
ON(span_pushed, begin_construct, &agent.options.causal);

static void end_construct(struct thread *thread, unsigned kind, arena_ref name)
{
    pass_boundary(thread, name);
    if (name && thread_is_recording(thread) && (kind == SPAN_REGION || kind == SPAN_KERNEL))
        progress_visit(POINT_AUTOMATIC, name);
}
ON(span_popped, end_construct, &agent.options.causal);
