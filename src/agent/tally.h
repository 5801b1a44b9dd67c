// Totals in shared memory; see bare/vocabulary.h. Any thread may add to any of them.
#pragma once
#include "agent/thread.h"

// These find or add one, and never give NULL: without room, the loss is counted.
struct wire_tally *tally_for(enum tally_kind kind, arena_ref name, uint64_t subject);
// Its stack is just the call that returns to `return_address`.
struct wire_tally *tally_for_site(enum tally_kind kind, arena_ref name, uint64_t subject,
                                  uint64_t return_address);
// With the calling thread's whole stack, which takes a microsecond or two.
struct wire_tally *tally_for_stack(struct thread *thread, enum tally_kind kind, arena_ref name,
                                   uint64_t subject);

// The same as often as is cheap; in between, with a stack that is likely to be right.
struct wire_tally *tally_near(struct thread *thread, enum tally_kind kind, arena_ref name,
                              uint64_t subject, uint64_t return_address, uint64_t now_ticks);

void tally_queue(struct wire_tally *tally);

// Call it after changing values, so that the recorder reads them again.
static ALWAYS_INLINE void tally_changed(struct wire_tally *tally)
{
    if (UNLIKELY(!LOAD(tally->queued)))
        tally_queue(tally);
}

static ALWAYS_INLINE void tally_add(struct wire_tally *tally, unsigned index, uint64_t amount)
{
    FETCH_ADD(tally->values[index], amount);
    tally_changed(tally);
}
