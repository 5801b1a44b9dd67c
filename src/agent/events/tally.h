// Totals in shared memory; see bare/vocabulary.h. Any thread may add to any of them.
#pragma once
#include "agent/threads/thread.h"

// These find or add one, or beyond the bound give its parent. They never give NULL: without room,
// the loss is counted.
struct wire_tally *tally_for(enum tally_kind kind, arena_ref name, uint64_t subject);
struct wire_tally *tally_for_file(arena_ref path, enum file_subject row);
// Its stack is just the call that returns to `return_address`.
struct wire_tally *tally_for_site(enum tally_kind kind, arena_ref name, uint64_t subject,
                                  uint64_t return_address);
// With the calling thread's whole stack, which takes a microsecond or two.
struct wire_tally *tally_for_stack(struct thread *thread, enum tally_kind kind, arena_ref name,
                                   uint64_t subject);

// `addresses` are those of a walk, or of another tally.
struct wire_tally *tally_find(struct tally_key key, const uint64_t *addresses);

// The same as tally_for_stack, but walks are rate-limited. In between, it gives the call site's
// last stack.
struct wire_tally *tally_for_likely_stack(struct thread *thread, enum tally_kind kind,
                                          arena_ref name, uint64_t subject, uint64_t return_address,
                                          uint64_t now_ticks);

void tally_queue(struct wire_tally *tally);

// Call it after changing values, so that the recorder reads them again.
static ALWAYS_INLINE void tally_changed(struct wire_tally *tally)
{
    if (UNLIKELY(!LOAD(tally->queued)))
        tally_queue(tally);
}

// Follow it with a tally_add. While there is one thread, it saves the 5 ns of a locked instruction.
// The recorder may then miss an addition of that very moment, until the next one or the end.
static ALWAYS_INLINE void tally_count(struct wire_tally *tally, unsigned index, uint64_t amount)
{
    if (agent.session->has_threads)
        FETCH_ADD(tally->values[index], amount);
    else
        cpu_add_locally(&tally->values[index], amount);
}

static ALWAYS_INLINE void tally_add(struct wire_tally *tally, unsigned index, uint64_t amount)
{
    tally_count(tally, index, amount);
    tally_changed(tally);
}
